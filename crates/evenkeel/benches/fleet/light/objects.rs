//! What one light member stores, and its watches.

use std::collections::BTreeMap;

use axum::body::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use serde_json::{Value, json};

pub(super) const DEPLOYMENTS: &str = "deployments";

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    pub(super) plural: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

/// What a case waits for in a Deployment.
#[derive(Clone, Copy)]
pub(crate) struct CopyState {
    pub(crate) generation: i64,
    pub(crate) available: i64,
}

#[derive(Default)]
pub(super) struct Objects {
    version: u64,
    /// A deleted object stays, so that a watch that resumes hears of it.
    stored: BTreeMap<Address, Stored>,
    watches: Vec<(String, UnboundedSender<Bytes>)>,
}

struct Stored {
    version: u64,
    is_deleted: bool,
    json: Bytes,
    state: CopyState,
}

impl Objects {
    pub(super) fn get(&self, address: &Address) -> Option<Bytes> {
        self.stored.get(address).filter(|it| !it.is_deleted).map(|it| it.json.clone())
    }

    pub(super) fn decoded(&self, address: &Address) -> Option<Value> {
        serde_json::from_slice(&self.get(address)?).ok()
    }

    /// An empty namespace stands for all.
    pub(super) fn list(&self, Address { plural, namespace, .. }: &Address) -> Vec<Bytes> {
        let within = self.of_kind(plural).filter(|(address, stored)| {
            !stored.is_deleted && (namespace.is_empty() || address.namespace == *namespace)
        });
        within.map(|(_, stored)| stored.json.clone()).collect()
    }

    pub(super) fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn copies(&self) -> impl Iterator<Item = (&str, CopyState)> {
        let living = self.of_kind(DEPLOYMENTS).filter(|(_, stored)| !stored.is_deleted);
        living.map(|(address, stored)| (address.name.as_str(), stored.state))
    }

    pub(super) fn put(&mut self, address: &Address, object: Value) -> Bytes {
        self.store(address, object, false)
    }

    pub(super) fn delete(&mut self, address: &Address, object: Value) -> Bytes {
        self.store(address, object, true)
    }

    pub(super) fn watch(&mut self, plural: &str, from: u64) -> UnboundedReceiver<Bytes> {
        let (sender, lines) = unbounded();
        let all = self.of_kind(plural).map(|(_, stored)| stored);
        let mut missed: Vec<_> = all.filter(|it| it.version > from).collect();
        missed.sort_by_key(|it| it.version);
        missed.into_iter().for_each(|it| _ = sender.unbounded_send(it.event()));
        self.watches.retain(|(_, sender)| !sender.is_closed());
        self.watches.push((plural.into(), sender));
        lines
    }

    fn store(&mut self, address: &Address, mut object: Value, is_deleted: bool) -> Bytes {
        self.version += 1;
        let version = json!({"metadata": {"resourceVersion": self.version.to_string()}});
        json_patch::merge(&mut object, &version);
        let state = CopyState {
            generation: number(&object, "/metadata/generation"),
            available: number(&object, "/status/availableReplicas"),
        };
        let json = Bytes::from(serde_json::to_vec(&object).unwrap_or_default().into_boxed_slice());
        let stored = Stored { version: self.version, is_deleted, json: json.clone(), state };
        let event = stored.event();
        for (_, sender) in self.watches.iter().filter(|(plural, _)| *plural == address.plural) {
            let _gone_if_it_fails = sender.unbounded_send(event.clone());
        }
        self.stored.insert(address.clone(), stored);
        json
    }

    fn of_kind<'a>(&'a self, plural: &'a str) -> impl Iterator<Item = (&'a Address, &'a Stored)> {
        let first = Address { plural: plural.into(), ..Address::default() };
        self.stored.range(first..).take_while(move |(address, _)| address.plural == plural)
    }
}

impl Stored {
    fn event(&self) -> Bytes {
        let kind = if self.is_deleted { "DELETED" } else { "MODIFIED" };
        [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, &self.json, b"}\n"].concat().into()
    }
}

pub(super) fn number(object: &Value, pointer: &str) -> i64 {
    object.pointer(pointer).and_then(Value::as_i64).unwrap_or(0)
}

pub(super) fn part<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}
