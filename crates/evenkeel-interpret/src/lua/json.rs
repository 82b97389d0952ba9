//! JSON to Lua and back. Lua has no null, no integer and only one kind of table.

use std::collections::HashMap;

use mlua::{Error, Lua, Table, Value as LuaValue};
use serde_json::{Map, Number, Value};

/// Also stops a table that contains itself.
const MAX_DEPTH: usize = 100;
/// Well above what an API server stores. One table can be in an answer many times over.
const MAX_MIB: usize = 4;
const VALUE_BYTES: usize = 8;
const TABLE_BYTES: usize = 32;
/// Every whole number below this fits an `i64`.
const INTEGER_LIMIT: f64 = 9.223_372_036_854_775e18;

/// A null leaves no trace in its object or list.
pub(crate) fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Bool(truth) => LuaValue::Boolean(*truth),
        Value::Number(number) => number.as_f64().map_or(LuaValue::Nil, LuaValue::Number),
        Value::String(text) => LuaValue::String(lua.create_string(text)?),
        Value::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for item in items.iter().filter(|item| !item.is_null()) {
                table.raw_push(to_lua(lua, item)?)?;
            }
            LuaValue::Table(table)
        }
        Value::Object(fields) => {
            let table = lua.create_table_with_capacity(0, fields.len())?;
            for (name, field) in fields {
                table.raw_set(name.as_str(), to_lua(lua, field)?)?;
            }
            LuaValue::Table(table)
        }
    })
}

/// An empty table becomes the `{}` or `[]` that one of `originals` has in the same place, in any
/// item of a list. Failing that it is left out or, if it is the whole value, becomes `{}`.
pub(crate) fn from_lua(value: &LuaValue, originals: &[&Value]) -> mlua::Result<Value> {
    let mut reader = Reader { bytes_left: MAX_MIB << 20 };
    let mut empties = Empties::default();
    originals.iter().for_each(|original| empties.note(original));
    Ok(reader.value(value, Some(&empties), 0)?.unwrap_or_else(|| Map::new().into()))
}

/// Where the originals have a `{}` or a `[]`. All items of a list share one place.
#[derive(Default)]
struct Empties<'a> {
    empty: Option<&'a Value>,
    fields: HashMap<&'a str, Self>,
    items: Option<Box<Self>>,
}

impl<'a> Empties<'a> {
    fn note(&mut self, original: &'a Value) {
        match original {
            Value::Object(fields) if fields.is_empty() => self.empty = Some(original),
            Value::Array(items) if items.is_empty() => self.empty = self.empty.or(Some(original)),
            Value::Object(fields) => {
                for (name, field) in fields.iter().filter(|(_, it)| it.is_object() || it.is_array())
                {
                    self.fields.entry(name).or_default().note(field);
                }
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.items.get_or_insert_default().note(item));
            }
            _ => {}
        }
    }
}

struct Reader {
    bytes_left: usize,
}

impl Reader {
    fn value(
        &mut self,
        value: &LuaValue,
        empties: Option<&Empties>,
        depth: usize,
    ) -> mlua::Result<Option<Value>> {
        self.spend(VALUE_BYTES)?;
        Ok(Some(match value {
            LuaValue::Nil => Value::Null,
            LuaValue::Boolean(truth) => (*truth).into(),
            LuaValue::Integer(whole) => (*whole).into(),
            LuaValue::Number(number) => self::number(*number)?,
            LuaValue::String(text) => self.text(text)?.into(),
            LuaValue::Table(table) => return self.table(table, empties, depth + 1),
            other => return Err(unfit(&format!("a {}", other.type_name()))),
        }))
    }

    fn table(
        &mut self,
        table: &Table,
        empties: Option<&Empties>,
        depth: usize,
    ) -> mlua::Result<Option<Value>> {
        self.spend(TABLE_BYTES)?;
        if depth > MAX_DEPTH {
            return Err(unfit(&format!("a table within itself, or over {MAX_DEPTH} levels deep")));
        }
        let (mut names, mut positions) = (0, 0);
        table.for_each(|key: LuaValue, _: LuaValue| {
            *(if key.is_string() { &mut names } else { &mut positions }) += 1;
            self.spend(1)
        })?;
        match (names, positions) {
            (0, 0) => Ok(empties.and_then(|it| it.empty.cloned())),
            (0, length) => self.list(table, length, empties, depth).map(Some),
            (_, 0) => self.fields(table, empties, depth).map(Some),
            _ => Err(unfit("a table with both names and positions")),
        }
    }

    fn list(
        &mut self,
        table: &Table,
        length: usize,
        empties: Option<&Empties>,
        depth: usize,
    ) -> mlua::Result<Value> {
        let empties = empties.and_then(|list| list.items.as_deref());
        let mut items = Vec::new();
        for position in 1..=length {
            match table.raw_get(position)? {
                LuaValue::Nil => return Err(unfit("a list with a gap")),
                item => items.extend(self.value(&item, empties, depth)?),
            }
        }
        Ok(items.into())
    }

    fn fields(
        &mut self,
        table: &Table,
        empties: Option<&Empties>,
        depth: usize,
    ) -> mlua::Result<Value> {
        let mut fields = Map::new();
        table.for_each(|name: mlua::LuaString, field: LuaValue| {
            let name = self.text(&name)?;
            let empties = empties.and_then(|object| object.fields.get(name.as_str()));
            fields.extend(self.value(&field, empties, depth)?.map(|field| (name, field)));
            Ok(())
        })?;
        Ok(fields.into())
    }

    fn text(&mut self, text: &mlua::LuaString) -> mlua::Result<String> {
        self.spend(text.as_bytes().len())?;
        Ok(text.to_string_lossy())
    }

    fn spend(&mut self, bytes: usize) -> mlua::Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(|| unfit(&format!("more than {MAX_MIB} MiB")))?;
        Ok(())
    }
}

fn number(number: f64) -> mlua::Result<Value> {
    if number.fract() == 0.0 && number.abs() < INTEGER_LIMIT {
        return Ok((number as i64).into());
    }
    Number::from_f64(number).map(Value::Number).ok_or_else(|| unfit("a number that is not finite"))
}

fn unfit(what: &str) -> Error {
    Error::runtime(format!("cannot make JSON of {what}"))
}
