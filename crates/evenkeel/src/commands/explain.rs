//! `evenkeel explain`: why an object is where it is.

use evenkeel_core::view::text::Section;
use evenkeel_ops::explain::explain;

use crate::selection::OneObject;
use crate::terminal::output::{block, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    object: OneObject,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (hub, selection, workload) = self.object.select("object").await?;
        let template = selection.template(&hub, &workload).await?;
        let sections = explain(&hub, &template).await?.sections(&workload);
        print(Vec::from_iter(sections.iter().map(indented)).join("\n\n")).map(drop)
    }
}

fn indented(Section { heading, blocks }: &Section) -> String {
    let blocks = Vec::from_iter(blocks.iter().map(block));
    let lines = blocks.iter().flat_map(|it| it.lines()).map(|line| format!("\n  {line}"));
    std::iter::once(heading.clone()).chain(lines).collect()
}
