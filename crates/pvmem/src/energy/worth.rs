//! Whether giving up durability saves energy.
//!
//! A busy thread draws the same watts at every level, so this compares the energy of a commit. A level
//! that relaxes commits is on trial for its first epochs, against the last ones that relaxed none.

use super::Level;

/// The epochs with commits that a trial lasts.
const TRIAL: u32 = 3;
/// A level is worth its risk if a commit then takes no more than this share of the energy.
const SAVING: f64 = 0.95;
/// Epochs whose commits differ in number by more than this factor did different work.
const ALIKE: f64 = 2.0;
/// For so many epochs a level that has failed is not tried again.
const BARRED: u32 = 1024;

/// Some energy, and the commits that it went to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spent {
    pub joules: f64,
    pub commits: f64,
}

impl Spent {
    fn add(&mut self, weight_so_far: f64, more: Self) {
        self.joules = self.joules * weight_so_far + more.joules;
        self.commits = self.commits * weight_so_far + more.commits;
    }

    /// Not a number if there was no commit.
    fn each(self) -> f64 {
        self.joules / self.commits
    }
}

#[derive(Debug, Default)]
pub(super) struct Worth {
    /// With every commit durable, since the work last changed. Later epochs weigh more.
    durable: Spent,
    /// The commits in the last of those epochs.
    last_commits: f64,
    /// Commits were relaxed, and there was nothing to compare them with.
    needs_durable: bool,
    /// The level of the last epoch, what has been spent there, and in how many epochs.
    trial: (Level, Spent, u32),
    /// For each level, how many more epochs it is barred for.
    barred: [u32; 4],
}

impl Worth {
    /// Takes an epoch at `level` into account. Its energy is not a number if the meter gave none.
    pub(super) fn observe(&mut self, level: Level, spent: Spent) {
        self.barred.iter_mut().for_each(|left| *left = left.saturating_sub(1));
        if self.trial.0 != level {
            self.trial = (level, Spent::default(), 0);
        }
        let (_, on_trial, epochs) = &mut self.trial;
        match level {
            _ if spent.commits == 0.0 => {}
            Level::Acid | Level::EapAcid if spent.joules.is_nan() => {}
            Level::Acid | Level::EapAcid => {
                let is_alike = (1.0 / ALIKE..=ALIKE).contains(&(spent.commits / self.last_commits));
                self.durable.add(if is_alike { 0.5 } else { 0.0 }, spent);
                (self.last_commits, self.needs_durable) = (spent.commits, false);
            }
            _ if self.durable.commits == 0.0 => self.needs_durable = true,
            _ if *epochs < TRIAL => {
                on_trial.add(1.0, spent);
                *epochs += 1;
                let saves = on_trial.each() <= SAVING * self.durable.each();
                if *epochs == TRIAL && !saves {
                    self.barred[level as usize] = BARRED;
                }
            }
            _ => {}
        }
    }

    /// The greatest level up to `wanted` that may save energy.
    pub(super) fn allow(&self, wanted: Level) -> Level {
        let is_allowed = |&level: &Level| {
            level <= wanted && self.barred[level as usize] == 0 && !self.needs_durable
        };
        let relaxed = [Level::AciRd, Level::AciRdLarge].into_iter().find(is_allowed);
        relaxed.unwrap_or(wanted.min(Level::EapAcid))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The levels that follow each of `count` epochs under a governor that wants the greatest. A thread
    /// commits without pause, so it draws the same power at each, and a commit costs `joules[level]`.
    fn levels(first: Level, joules: [f64; 4], count: usize) -> Vec<Level> {
        let mut worth = Worth::default();
        let next = |&level: &Level| {
            let each = joules[level as usize];
            let commits = if each.is_nan() { 1.0 } else { 10.0 / each };
            worth.observe(level, Spent { joules: each * commits, commits });
            Some(worth.allow(Level::AciRd))
        };
        std::iter::successors(Some(first), next).skip(1).take(count).collect()
    }

    #[test]
    fn a_level_that_saves_is_kept() {
        assert_eq!(levels(Level::Acid, [1.0, 1.0, 1.0, 0.9], 2000), [Level::AciRd; 2000]);
    }

    #[test]
    fn one_that_does_not_is_left_for_the_next_below_and_is_seldom_tried_again() {
        let some = levels(Level::Acid, [1.0, 1.0, 0.5, 0.96], 100);
        assert_eq!(some, [&[Level::AciRd; 3][..], &[Level::AciRdLarge; 97]].concat());
        let none = levels(Level::Acid, [1.0, 1.0, 1.0, 6.0], 2000);
        assert_eq!(none.iter().filter(|&&level| level > Level::EapAcid).count(), 2 * 6);
    }

    #[test]
    fn an_earlier_burst_of_cheap_commits_does_not_hide_a_saving() {
        let mut worth = Worth::default();
        worth.observe(Level::Acid, Spent { joules: 2.0, commits: 100_000.0 });
        worth.observe(Level::EapAcid, Spent { joules: 0.3, commits: 700.0 });
        (0..TRIAL)
            .for_each(|_| worth.observe(Level::AciRd, Spent { joules: 0.07, commits: 700.0 }));
        assert_eq!(worth.allow(Level::AciRd), Level::AciRd);
    }

    #[test]
    fn a_store_that_starts_relaxed_first_measures_durable_commits() {
        let expected = [Level::EapAcid, Level::AciRd, Level::AciRd];
        assert_eq!(levels(Level::AciRd, [1.0, 1.0, 1.0, 0.1], 3), expected);
        assert_eq!(levels(Level::AciRd, [f64::NAN; 4], 100), [Level::EapAcid; 100]);
    }
}
