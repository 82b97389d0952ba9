//! `evenkeel completion`

use clap_complete::Shell;

use crate::terminal::output::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self, mut cli: clap::Command) -> anyhow::Result<()> {
        // The generator would panic on a closed pipe.
        let (name, mut script) = (cli.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut cli, name, &mut script);
        print(String::from_utf8(script)?.trim_end()).map(drop)
    }
}
