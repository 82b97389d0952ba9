//! Objects as they are kept: JSON, compressed against a similar object.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use compact_str::CompactString;
use lz4_flex::block::{DecompressError, compress_with_dict, decompress_with_dict};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, Error as _};

use crate::RawObject;

/// Objects arrive in runs of similar ones, so a recent sample serves better than a fixed one.
const OBJECTS_PER_SAMPLE: u32 = 64;
/// A sample lives as long as any object that was packed against it.
const LONGEST_SAMPLE: usize = 8 * 1024;
/// LZ4 looks no further back than 64 KiB.
const LONGEST_TWIN: usize = 48 * 1024;
/// About what tells two copies of one object apart: their identities and their statuses.
const TWINS_DIFFER_BY: usize = 1024;

/// Packs objects that have much text in common.
pub struct Packer {
    recent: Mutex<Option<(Arc<Sample>, u32)>>,
    twins: Mutex<Twins>,
}

struct Twins {
    by_name: BTreeMap<CompactString, Weak<Sample>>,
    /// The names of objects that have gone are cleared out when there are this many.
    clear_at: usize,
}

enum Sample {
    Recent(Box<[u8]>),
    Twin(Text),
}

struct Text {
    bytes: Box<[u8]>,
    sample: Arc<Sample>,
    length: usize,
}

/// A `T` that is decoded on each use.
pub struct Packed<T>(Text, PhantomData<fn() -> T>);

impl Packer {
    #[expect(clippy::new_without_default, reason = "packers are statics")]
    pub const fn new() -> Self {
        let twins = Twins { by_name: BTreeMap::new(), clear_at: 0 };
        Self { recent: Mutex::new(None), twins: Mutex::new(twins) }
    }

    pub fn pack<T>(&self, object: &RawObject) -> Packed<T> {
        Packed(self.against_recent(object.json().as_bytes()), PhantomData)
    }

    /// For one of an object's copies, which have `name` in common. What they share is kept once.
    pub fn pack_twin<T>(&self, object: &RawObject, name: &str) -> Packed<T> {
        let json = object.json().as_bytes();
        if json.len() > LONGEST_TWIN {
            return self.pack(object);
        }
        let known = self.twins.lock().by_name.get(name).and_then(Weak::upgrade);
        let text = known.and_then(|twin| Text::new(json, &twin.text().ok()?, &twin).if_close());
        let text = text.unwrap_or_else(|| {
            let twin = Arc::new(Sample::Twin(self.against_recent(json)));
            self.twins.lock().insert(name, &twin);
            Text::new(json, json, &twin)
        });
        Packed(text, PhantomData)
    }

    fn against_recent(&self, json: &[u8]) -> Text {
        let mut recent = self.recent.lock();
        recent.take_if(|(_, uses)| *uses == OBJECTS_PER_SAMPLE);
        let sample = || Sample::Recent(json.get(..LONGEST_SAMPLE).unwrap_or(json).into());
        let (sample, uses) = recent.get_or_insert_with(|| (sample().into(), 0));
        *uses += 1;
        let sample = sample.clone();
        drop(recent);
        Text::new(json, &sample.text().unwrap_or_default(), &sample)
    }
}

impl Twins {
    fn insert(&mut self, name: &str, twin: &Arc<Sample>) {
        if self.by_name.len() >= self.clear_at {
            self.by_name.retain(|_, twin| twin.strong_count() > 0);
            self.clear_at = 2 * self.by_name.len();
        }
        self.by_name.insert(name.into(), Arc::downgrade(twin));
    }
}

impl Sample {
    fn text(&self) -> Result<Cow<'_, [u8]>, DecompressError> {
        match self {
            Self::Recent(text) => Ok(Cow::Borrowed(text)),
            Self::Twin(text) => text.expand().map(Cow::Owned),
        }
    }
}

impl Text {
    /// `dictionary` is the sample's text.
    fn new(json: &[u8], dictionary: &[u8], sample: &Arc<Sample>) -> Self {
        let bytes = compress_with_dict(json, dictionary).as_slice().into();
        Self { bytes, sample: sample.clone(), length: json.len() }
    }

    /// `None` if the object has been edited so much that it needs a new twin.
    fn if_close(self) -> Option<Self> {
        (self.bytes.len() <= TWINS_DIFFER_BY + self.length / 16).then_some(self)
    }

    fn expand(&self) -> Result<Vec<u8>, DecompressError> {
        decompress_with_dict(&self.bytes, self.length, &self.sample.text()?)
    }
}

impl<T: DeserializeOwned> Packed<T> {
    pub fn unpack(&self) -> Result<T, serde_json::Error> {
        self.unpack_as()
    }

    /// As another type, such as one with only a part of the fields.
    pub fn unpack_as<U: DeserializeOwned>(&self) -> Result<U, serde_json::Error> {
        let json = self.0.expand().map_err(serde_json::Error::custom)?;
        serde_json::from_str(str::from_utf8(&json).map_err(serde_json::Error::custom)?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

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
        let Text { bytes, length, .. } = last.0;
        assert!(bytes.len() < length / 10, "{} of {length}", bytes.len());
    }

    #[test]
    fn twins_share_their_text_in_any_order_and_across_edits() {
        let (packer, mut held) = (Packer::new(), Vec::new());
        for (edit, copy, name) in (0..2).flat_map(|edit| {
            (0..3).flat_map(move |copy| (0..99).map(move |name| (edit, copy, name)))
        }) {
            let mut random = fastrand::Rng::with_seed(edit * 100 + name);
            let text: String = (0..4000).map(|_| random.alphanumeric()).collect();
            let object = json!({"metadata": {"name": copy.to_string()}, "data": text});
            let packed: Packed<Value> = packer
                .pack_twin(&RawObject::parse(&object.to_string()).unwrap(), &name.to_string());
            assert!(packed.0.bytes.len() < 100, "{edit} {copy} {name}");
            held.push((packed, object));
        }
        assert!(held.iter().all(|(packed, object)| packed.unpack().unwrap() == *object));
        let samples: BTreeSet<_> = held.iter().map(|(it, _)| Arc::as_ptr(&it.0.sample)).collect();
        assert_eq!(samples.len(), 2 * 99);
    }
}
