//! Chooses the best set of regions without trying every set.

use std::cmp::Reverse;

use super::Obstacle;

/// Bounds time and memory. 200 regions with any constraint over 1,000 clusters stay below it.
const MAX_SEARCH_STATES: usize = 50_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Region<'a> {
    pub name: &'a str,
    /// At least one.
    pub clusters: usize,
    pub merit: i64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Wanted {
    pub min_regions: usize,
    pub max_regions: usize,
    pub min_clusters: usize,
}

impl Wanted {
    fn is_met(self, regions: usize, clusters: usize) -> bool {
        regions >= self.min_regions && clusters >= self.min_clusters
    }
}

/// The chosen regions, by merit and then name.
pub(super) fn choose(mut regions: Vec<Region>, wanted: Wanted) -> Result<Vec<Region>, Obstacle> {
    if regions.len() < wanted.min_regions {
        return Err(Obstacle::TooFewRegions { found: regions.len(), wanted: wanted.min_regions });
    }
    regions.sort_unstable_by_key(|region| (region.clusters, Reverse(region.merit), region.name));
    let mut best = best_contender(&regions, wanted)?;
    best.sort_unstable_by_key(|region| (Reverse(region.merit), region.name));

    let mut kept = Vec::new();
    let mut clusters = 0;
    for region in best {
        if !wanted.is_met(kept.len(), clusters) {
            clusters += region.clusters;
            kept.push(region);
        }
    }
    if kept.is_empty() {
        let Wanted { max_regions, min_clusters, .. } = wanted;
        return Err(Obstacle::NoRegionSet { max_regions, min_clusters });
    }
    Ok(kept)
}

/// What matters about the regions taken so far: their number, and their clusters beyond one each.
#[derive(Clone, Copy, Default)]
struct Taken {
    regions: usize,
    extra_clusters: usize,
}

/// Finds the best set of regions. A contender is a set made by going along the line-up, taking or
/// skipping each region, and stopping as soon as the constraints are met. The best has the most
/// merit, then the most clusters, then the earliest regions.
///
/// How best to finish depends only on the position and on [`Taken`], so one pass from the end of
/// the line-up records for each such state whether to take the region, and a second follows that.
fn best_contender<'a>(line_up: &[Region<'a>], wanted: Wanted) -> Result<Vec<Region<'a>>, Obstacle> {
    let most_regions =
        wanted.max_regions.min(line_up.len()).min(wanted.min_regions.max(wanted.min_clusters));
    let most_extra = (wanted.min_clusters.saturating_sub(wanted.min_regions))
        .min(line_up.iter().map(|region| region.clusters - 1).sum());
    let width = most_extra + 1;
    if line_up.len().saturating_mul(most_regions).saturating_mul(width) > MAX_SEARCH_STATES {
        return Err(Obstacle::TooManyRegions { found: line_up.len() });
    }
    let slot = |taken: Taken| taken.regions * width + taken.extra_clusters;
    let is_met = |taken: Taken| wanted.is_met(taken.regions, taken.regions + taken.extra_clusters);
    let with = |taken: Taken, region: &Region| Taken {
        regions: taken.regions + 1,
        extra_clusters: (taken.extra_clusters + region.clusters - 1).min(most_extra),
    };

    // The merit and clusters that the rest of the line-up can add, by state.
    let mut finishes: Vec<Option<(i64, usize)>> = vec![None; most_regions * width];
    let mut choices: Vec<Vec<bool>> = Vec::with_capacity(line_up.len());
    for region in line_up.iter().rev() {
        let mut takes = Vec::with_capacity(finishes.len());
        // One array serves for every position: taking a region leads to a later slot, which this
        // loop has not overwritten yet.
        for index in 0..finishes.len() {
            let next =
                with(Taken { regions: index / width, extra_clusters: index % width }, region);
            let rest = if is_met(next) {
                Some((0, 0))
            } else {
                finishes.get(slot(next)).copied().flatten()
            };
            let taking = rest.map(|(merit, count)| (merit + region.merit, count + region.clusters));
            let better =
                finishes.get_mut(index).filter(|best| taking.is_some() && taking >= **best);
            takes.push(better.map(|best| *best = taking).is_some());
        }
        choices.push(takes);
    }

    let mut taken = Taken::default();
    let mut chosen = Vec::new();
    for (region, takes) in line_up.iter().zip(choices.iter().rev()) {
        if !is_met(taken) && takes.get(slot(taken)) == Some(&true) {
            taken = with(taken, region);
            chosen.push(*region);
        }
    }
    Ok(chosen)
}
