//! The operations of a workload, worked out beforehand so that choosing them is not measured.

use pvmem_workload::data::{Zipf, mix, pick, stamp, sum};

use super::Setting;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Insert,
    Find,
    Delete,
    Overwrite,
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub verb: Verb,
    pub key: u64,
    /// The stamp of the value to write; or for a find, the sum of the right value, or 0 for none.
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keys {
    Zipfian,
    Uniform,
}

impl Keys {
    pub const BOTH: [Self; 2] = [Self::Zipfian, Self::Uniform];

    /// How many keys there are to choose from.
    pub fn count(setting: &Setting) -> u64 {
        setting.bench.size(150_000, 600)
    }

    /// The rank of the key that each draw chooses.
    pub fn chooser(self, count: u64) -> Box<dyn Fn(u64) -> u64> {
        match self {
            Self::Zipfian => {
                let zipf = Zipf::new(count);
                Box::new(move |draw| zipf.pick(draw))
            }
            Self::Uniform => Box::new(move |draw| pick(draw, count)),
        }
    }
}

/// A quarter of the operations are finds. The others insert their key if it is absent, and
/// otherwise delete or overwrite it. With two thirds of the keys present, each verb has a quarter.
pub struct Script {
    /// What makes two thirds present.
    pub load: Vec<Op>,
    pub ops: Vec<Op>,
}

impl Script {
    pub fn new(keys: Keys, count: u64, len: usize) -> Self {
        let sum_of = |number| sum(bytemuck::bytes_of(&stamp(number)));
        let present = (0..count).filter(|rank| rank % 3 != 0);
        let load = present.map(|rank| Op { verb: Verb::Insert, key: mix(rank), number: 0 });
        let mut model: Vec<_> = (0..count).map(|rank| (rank % 3 != 0).then_some(0)).collect();
        let (choose, mut random) = (keys.chooser(count), fastrand::Rng::with_seed(0));
        let ops = (0..len as u64).map(|draw| {
            let rank = choose(draw);
            let held = &mut model[rank as usize];
            let (verb, number) = match (random.u8(..8), *held) {
                (..2, held) => (Verb::Find, held.map_or(0, sum_of)),
                (_, None) => (Verb::Insert, *held.insert(draw)),
                (..5, Some(_)) => (Verb::Delete, held.take().unwrap_or(0)),
                (_, Some(_)) => (Verb::Overwrite, *held.insert(draw)),
            };
            Op { verb, key: mix(rank), number }
        });
        Self { load: load.collect(), ops: ops.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_verb_is_a_quarter_of_the_operations() {
        for keys in Keys::BOTH {
            let ops = Script::new(keys, 3000, 40_000).ops;
            for verb in [Verb::Insert, Verb::Find, Verb::Delete, Verb::Overwrite] {
                let count = ops.iter().filter(|op| op.verb == verb).count();
                assert!((9_600..10_400).contains(&count), "{count} of {verb:?}");
            }
        }
    }
}
