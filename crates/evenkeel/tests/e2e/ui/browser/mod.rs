//! The page in Chromium. These tests are ignored by default.

mod operating;
mod pictures;

use serde_json::{Value, json};

use super::serve;
use crate::commands::squeeze;
use crate::harness::{Fleet, eventually};
use crate::shared::browser::Browser;
use crate::shared::page::Serving;

const TAB: char = '\u{E004}';
const END: char = '\u{E010}';
const ENTER: char = '\u{E007}';

/// One person, at one page.
struct Visitor {
    browser: Browser,
    page: Serving,
}

impl Visitor {
    fn new(fleet: &Fleet, flags: &str) -> Self {
        Self::at(serve(fleet, flags))
    }

    fn at(page: Serving) -> Self {
        let browser = Browser::start().unwrap();
        browser.open(&page.address).unwrap();
        Self { browser, page }
    }

    fn go(&self, screen: &str) {
        self.browser.open(&self.page.at(screen)).unwrap();
    }

    fn run(&self, script: &str) -> Value {
        self.browser.run(script, json!([])).unwrap()
    }

    /// Waits, without loading the page again, until the element shows all of these.
    #[track_caller]
    fn sees(&self, selector: &str, parts: &[&str]) -> String {
        eventually(&format!("{selector} to show {parts:?}"), || {
            let script = "return (document.querySelector(arguments[0]) ?? {innerText: `none in ${document.body.innerText}`}).innerText";
            let text =
                self.browser.run(script, json!([selector])).map_err(|error| error.to_string())?;
            let text = squeeze(text.as_str().unwrap_or_default()).replace('\n', " ");
            let is_there =
                !text.starts_with("none in ") && parts.iter().all(|part| text.contains(part));
            if is_there { Ok(text) } else { Err(text) }
        })
    }

    /// Activates the link or button whose text or label begins so. The list of problems has other
    /// tests' workloads too, so it is left out, and it may move the rest from under a mouse.
    #[track_caller]
    fn click(&self, words: &str) {
        let path = format!(
            "//main//*[self::a or self::button][not(@disabled)][not(ancestor::*[@id = 'problems'])][starts-with(normalize-space(.), '{words}') or starts-with(@aria-label, '{words}')] | //header//a[. = '{words}']"
        );
        eventually(&format!("a click on {words}"), || {
            let found =
                self.browser.command("element", &json!({"using": "xpath", "value": path}))?;
            let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.browser.command(&format!("element/{id}/value"), &json!({"text": ENTER}))
        });
    }

    /// Opens an action's plan, checks what that says, and confirms it.
    #[track_caller]
    fn act(&self, action: &str, plan: &[&str]) {
        self.click(action);
        self.sees("main .narrow", plan);
        self.click(action.split(' ').next().unwrap());
        self.sees("body:not(:has(form.confirm)) .banner.news", &[]);
    }

    fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.browser.command("actions", &json!({"actions": [keyboard]})).unwrap();
    }

    /// A command of Chromium's DevTools protocol.
    fn devtools(&self, command: &str, params: Value) -> Value {
        self.browser
            .command("goog/cdp/execute", &json!({"cmd": command, "params": params}))
            .unwrap()
    }

    /// No script has failed, and nothing was blocked or missing.
    #[track_caller]
    fn assert_no_errors(&self) {
        assert_eq!(self.browser.command("se/log", &json!({"type": "browser"})).unwrap(), json!([]));
    }
}
