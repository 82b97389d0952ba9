//! Objects as they are kept: JSON, compressed against a recent object of the same sort.

use std::marker::PhantomData;
use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, Error as _};

use crate::RawObject;

/// Objects arrive in runs of similar ones, so a recent sample serves better than a fixed one.
const OBJECTS_PER_SAMPLE: u32 = 64;
/// A sample lives as long as any object that was packed against it.
const LONGEST_SAMPLE: usize = 8 * 1024;

/// Packs objects that have much text in common.
pub struct Packer(Mutex<Option<Sample>>);

struct Sample {
    text: Arc<[u8]>,
    uses: u32,
}

/// A `T` that is decoded on each use.
pub struct Packed<T> {
    bytes: Box<[u8]>,
    sample: Arc<[u8]>,
    length: usize,
    decoded_as: PhantomData<fn() -> T>,
}

impl Packer {
    #[expect(clippy::new_without_default, reason = "packers are statics")]
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn pack<T>(&self, object: &RawObject) -> Packed<T> {
        let json = object.json().as_bytes();
        let sample = self.sample_for(json);
        let bytes = compress_with_dict(json, &sample).as_slice().into();
        Packed { bytes, sample, length: json.len(), decoded_as: PhantomData }
    }

    fn sample_for(&self, json: &[u8]) -> Arc<[u8]> {
        let mut current = self.0.lock();
        current.take_if(|sample| sample.uses == OBJECTS_PER_SAMPLE);
        let text = || json.get(..LONGEST_SAMPLE).unwrap_or(json).into();
        let sample = current.get_or_insert_with(|| Sample { text: text(), uses: 0 });
        sample.uses += 1;
        sample.text.clone()
    }
}

impl<T: DeserializeOwned> Packed<T> {
    pub fn unpack(&self) -> Result<T, serde_json::Error> {
        self.unpack_as()
    }

    /// As another type, such as one with only a part of the fields.
    pub fn unpack_as<U: DeserializeOwned>(&self) -> Result<U, serde_json::Error> {
        let json = decompress_with_dict(&self.bytes, self.length, &self.sample)
            .map_err(serde_json::Error::custom)?;
        serde_json::from_str(str::from_utf8(&json).map_err(serde_json::Error::custom)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(number: usize, words: usize) -> Value {
        let text: Vec<_> = (0..words).map(|word| format!("é{}", word * 7919 % 10007)).collect();
        json!({"metadata": {"name": format!("object-{number}")}, "data": text})
    }

    fn pack(packer: &Packer, object: &Value) -> Packed<Value> {
        packer.pack(&RawObject::parse(&object.to_string()).unwrap())
    }

    #[test]
    fn objects_of_any_size_outlive_the_sample_that_they_were_packed_against() {
        let packer = Packer::new();
        let sizes = [0, 1, 50, 900, 20_000].into_iter().cycle();
        let objects: Vec<_> = (0..330).zip(sizes).map(|(at, words)| object(at, words)).collect();
        let packed: Vec<_> = objects.iter().map(|object| pack(&packer, object)).collect();
        for (packed, object) in packed.iter().zip(&objects) {
            assert_eq!(packed.unpack().unwrap(), *object);
        }
    }

    #[test]
    fn a_run_of_similar_objects_takes_a_fraction_of_their_size() {
        let packer = Packer::new();
        pack(&packer, &object(0, 0));
        let run = (0..=OBJECTS_PER_SAMPLE as usize).map(|at| pack(&packer, &object(at, 300)));
        let last = run.collect::<Vec<_>>().pop().unwrap();
        assert!(last.bytes.len() < last.length / 10, "{} of {}", last.bytes.len(), last.length);
    }
}
