//! Flags before the command, as kubectl takes them: `evenkeel -n shop get`.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};

/// Names the program `kubectl evenkeel` in its help, if it was started as that plugin.
pub(crate) fn as_invoked(cli: Command, program: Option<&OsString>) -> Command {
    let is_plugin =
        program.and_then(|it| Path::new(it).file_stem()).is_some_and(|it| it == "kubectl-evenkeel");
    if is_plugin { cli.bin_name("kubectl evenkeel") } else { cli }
}

/// The same words, with each flag after the last of the commands.
pub(crate) fn in_order(cli: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut rest = words.into_iter().peekable();
    let (mut command, mut path, mut early) = (cli, Vec::from_iter(rest.next()), Vec::new());
    while let Some(word) =
        rest.peek().and_then(|it| it.to_str()).filter(|_| command.has_subcommands())
    {
        if let Some(subcommand) = command.find_subcommand(word) {
            command = subcommand;
            path.extend(rest.next());
        } else if word.starts_with('-') && word != "--" {
            let meanings = meanings(command, word);
            let takes_value =
                |flag: &&Arg| flag.get_action().takes_values() && !flag.is_require_equals_set();
            let count =
                if !meanings.is_empty() && meanings.iter().all(takes_value) { 2 } else { 1 };
            early.extend(rest.by_ref().take(count));
        } else {
            break;
        }
    }
    path.into_iter().chain(early).chain(rest).collect()
}

/// The flags of a command, and of those below it, that are spelled so.
fn meanings<'a>(command: &'a Command, word: &str) -> Vec<&'a Arg> {
    let is_it = |flag: &&Arg| {
        let longs = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
        longs
            .map(|long| format!("--{long}"))
            .chain(flag.get_short().map(|short| format!("-{short}")))
            .any(|it| it == word)
    };
    command
        .get_arguments()
        .filter(is_it)
        .chain(command.get_subcommands().flat_map(|it| meanings(it, word)))
        .collect()
}
