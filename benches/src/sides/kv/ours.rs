//! pVM's named objects.

use anyhow::Result;
use pvmem::{Store, TxOptions};

use super::Kv;
use crate::race::Side;
use crate::workload::{Digest, Key, sum};

pub struct Ours(pub Store);

impl Kv for Ours {
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()> {
        Ok(self.0.write(|tx| entries.iter().try_for_each(|(key, value)| tx.put(key, value)))?)
    }

    fn get(&self, keys: &[Key]) -> Result<u64> {
        let tx = self.0.begin(TxOptions::new().read_only(true))?;
        super::sum(keys, |key| Ok(tx.get(key)?.map(sum)))
    }
}

impl Side for Ours {
    fn settle(&self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }

    fn digest(&self) -> Result<Option<Digest>> {
        Ok(self.0.read(|tx| {
            let mut digest = Digest::default();
            for name in tx.list("") {
                let name = name?;
                digest.add(name, tx.get(name)?.unwrap_or_default());
            }
            Ok(Some(digest))
        })?)
    }
}
