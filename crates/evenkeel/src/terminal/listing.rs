//! Lists of objects in each of `-o`'s forms, printed once or followed.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::output::{Format, Reader, note, one_line, print, table};

/// A column that changes by itself, which is no news.
const TIMES: [&str; 2] = ["AGE", "LAST SEEN"];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Form {
    Json,
    Yaml,
    /// More columns
    Wide,
    Name,
}

#[derive(clap::Args)]
pub(crate) struct Showing {
    /// Keep running, and print each change
    #[arg(short, long)]
    pub(crate) watch: bool,
    /// Another form than the table
    #[arg(short, long, value_name = "FORMAT")]
    pub(crate) output: Option<Form>,
}

/// One line of a listing.
#[derive(Clone, PartialEq)]
pub(crate) struct Item {
    /// What tells it from the others.
    pub(crate) id: String,
    /// For `-o name`.
    pub(crate) name: String,
    pub(crate) cells: Vec<String>,
    pub(crate) data: Value,
}

impl Item {
    pub(crate) fn new(id: String, name: String, cells: Vec<String>, data: &impl Serialize) -> Self {
        Self { id, name, cells, data: json!(data) }
    }
}

pub(crate) struct Listing {
    form: Option<Form>,
    pub(crate) watches: bool,
    /// One object was named, so its data needs no list around it.
    pub(crate) is_single: bool,
    /// Whether an item's going is worth a line.
    pub(crate) tells_of_losses: bool,
    pub(crate) header: Vec<String>,
    shown: Option<Vec<Item>>,
}

impl Listing {
    pub(crate) fn new(Showing { watch, output }: &Showing) -> Self {
        Self {
            form: *output,
            watches: *watch,
            is_single: false,
            tells_of_losses: true,
            header: Vec::new(),
            shown: None,
        }
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.form == Some(Form::Wide)
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.shown.is_none()
    }

    /// Says so if a table is to begin with no rows.
    pub(crate) fn if_empty(&self, items: &[Item], say: impl FnOnce() -> String) {
        if items.is_empty() && self.is_fresh() && (self.form.is_none() || self.is_wide()) {
            note(say());
        }
    }

    /// Prints what is new, and says whether to go on.
    pub(crate) fn show(&mut self, items: Vec<Item>) -> anyhow::Result<bool> {
        let earlier = self.shown.take().unwrap_or_default();
        let before: BTreeMap<_, _> = earlier.iter().map(|item| (&item.id, item)).collect();
        let lines = match self.form {
            Some(Form::Json) => self.data(Format::Json, &items, &before)?,
            Some(Form::Yaml) => self.data(Format::Yaml, &items, &before)?,
            Some(Form::Name) => items
                .iter()
                .filter(|it| !before.contains_key(&it.id))
                .map(|it| one_line(&it.name))
                .collect(),
            Some(Form::Wide) | None => {
                // The whole table is laid out, so that a changed row keeps to the columns.
                let table = table(
                    [self.header.clone()]
                        .into_iter()
                        .chain(items.iter().map(|it| it.cells.clone())),
                );
                let is_changed = |item: &Item| {
                    before.get(&item.id).is_none_or(|old| !self.looks_the_same(old, item))
                };
                let wanted = [earlier.is_empty() && !items.is_empty()].into_iter();
                let lines = table.lines().zip(wanted.chain(items.iter().map(is_changed)));
                lines.filter(|(_, wanted)| *wanted).map(|(line, _)| line.to_owned()).collect()
            }
        };
        let present: BTreeSet<_> = items.iter().map(|item| &item.id).collect();
        let lost = before.keys().filter(|id| self.tells_of_losses && !present.contains(*id));
        lost.for_each(|id| note(one_line(&format!("{id} is gone."))));
        let is_heard = lines.is_empty() || print(lines.join("\n"))? == Reader::Listening;
        self.shown = Some(items);
        Ok(self.watches && is_heard)
    }

    fn looks_the_same(&self, old: &Item, new: &Item) -> bool {
        let cells = self.header.iter().zip(old.cells.iter().zip(&new.cells));
        old.data == new.data
            || cells
                .filter(|(name, _)| !TIMES.contains(&name.as_str()))
                .all(|(_, (old, new))| old == new)
    }

    fn data(
        &self,
        format: Format,
        items: &[Item],
        before: &BTreeMap<&String, &Item>,
    ) -> anyhow::Result<Vec<String>> {
        match items {
            _ if self.watches => {
                let start = if format == Format::Yaml { "---\n" } else { "" };
                let new = items
                    .iter()
                    .filter(|item| before.get(&item.id).is_none_or(|old| old.data != item.data));
                new.map(|item| Ok(format!("{start}{}", format.render(&item.data)?))).collect()
            }
            [item] if self.is_single => Ok(vec![format.render(&item.data)?]),
            _ => Ok(vec![
                format
                    .render(&json!({"items": Vec::from_iter(items.iter().map(|it| &it.data))}))?,
            ]),
        }
    }
}
