//! Tables, data and questions. A reader that has gone away is not an error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, ensure};
use comfy_table::{Table, presets};
use evenkeel_core::view::text::Block;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

/// Whether anyone still reads stdout.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Listening,
    Gone,
}

impl Format {
    pub(crate) fn render(self, data: &impl Serialize) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(data)?,
            Self::Yaml => serde_saphyr::to_string(data)?.trim_end().into(),
        })
    }

    /// Manifests, as `kubectl apply` takes them.
    pub(crate) fn render_objects(self, objects: &[Value]) -> anyhow::Result<String> {
        match self {
            Self::Json => {
                self.render(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
            }
            Self::Yaml => {
                let documents: anyhow::Result<Vec<_>> =
                    objects.iter().map(|it| self.render(it)).collect();
                Ok(documents?.join("\n---\n"))
            }
        }
    }
}

/// Writes a result.
pub(crate) fn print(text: impl Display) -> anyhow::Result<Reader> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        written => written.map(|()| Reader::Listening).context("cannot write the result"),
    }
}

/// Writes progress or advice.
pub(crate) fn note(text: impl Display) {
    let _nowhere_to_report = writeln!(io::stderr(), "{text}");
}

/// Asks, if someone is there to answer.
pub(crate) fn confirm(question: &str) -> anyhow::Result<()> {
    if io::stdin().is_terminal() {
        // Where it is seen even if stderr is redirected.
        let mut screen: Box<dyn Write> = match File::options().write(true).open("/dev/tty") {
            Ok(terminal) => Box::new(terminal),
            Err(_) => Box::new(io::stderr()),
        };
        write!(screen, "{question} [y/N] ").context("cannot ask; pass --yes")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        let agreed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        ensure!(agreed, "cancelled; nothing was changed");
    }
    Ok(())
}

/// Columns in kubectl's style, with one line for each row.
pub(crate) fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| Vec::from_iter(row.iter().map(|cell| one_line(cell))));
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    table.trim_fmt()
}

/// A block on its lines.
pub(crate) fn block(block: &Block) -> String {
    match block {
        Block::Lines(lines) => Vec::from_iter(lines.iter().map(|it| one_line(it))).join("\n"),
        Block::Table { header, rows } => {
            let header = (!header.is_empty()).then(|| header.clone());
            table(header.into_iter().chain(rows.iter().cloned()))
        }
    }
}

/// Blocks, with an empty line between them.
pub(crate) fn paragraphs(blocks: &[Block]) -> String {
    Vec::from_iter(blocks.iter().map(block)).join("\n\n")
}

/// Members write some of the text that we show, and must not steer the terminal with it.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use evenkeel_core::view::text::row;

    use super::*;

    #[test]
    fn a_row_stays_on_its_line() {
        let rows = [row!["NAME", "MESSAGE"], row!["longer", "one\ntwo\x1b[2J"], row![7, ""]];
        assert_eq!(table(rows), "NAME     MESSAGE\nlonger   one two [2J\n7");
    }
}
