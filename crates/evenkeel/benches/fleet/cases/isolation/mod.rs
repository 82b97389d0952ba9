//! One tenant's trouble, and how long another's edits take meanwhile.

mod bystander;
pub(super) mod drain;
pub(super) mod reads;
mod scene;
pub(super) mod script;
pub(super) mod taint;
pub(super) mod webhooks;

use evenkeel_lab::{Lab, Options};

use self::scene::Scene;
use crate::fleet::{Fleet, System};
use crate::results::Sheet;

/// Only a `NoExecute` taint makes these matter.
const EVICTION_FLAGS: [&str; 3] = [
    "--feature-gates=Failover=true",
    "--enable-no-execute-taint-eviction",
    "--resource-eviction-rate=0.05",
];

/// A lab of two members that these cases use in turn, since it takes longer to start than most of
/// them take to run. A rewind gives each an empty hub and a new control plane.
#[derive(Default)]
pub(crate) struct Stage(Option<Lab>);

impl Stage {
    pub(super) async fn play(
        &mut self,
        case: impl AsyncFnOnce(&Scene, &mut Sheet<'_>) -> anyhow::Result<()>,
        system: System<'_>,
        workloads: usize,
        sheet: &mut Sheet<'_>,
    ) -> anyhow::Result<()> {
        let mut options = Options { members: Some(2), rewindable: true, ..system.options() };
        options.run_flags.extend(EVICTION_FLAGS.map(String::from));
        let lab = match self.0.take() {
            Some(mut lab) => lab.rewind(&options).await.map(|()| lab)?,
            None => Lab::up_tethered(&options).await?,
        };
        let scene = Scene::set(Fleet::on(lab, system).await?, workloads).await?;
        scene.time_edits("undisturbed", sheet).await?;
        case(&scene, sheet).await?;
        self.0 = Some(scene.fleet.lab);
        Ok(())
    }

    pub(super) fn close(&mut self) {
        self.0 = None;
    }
}
