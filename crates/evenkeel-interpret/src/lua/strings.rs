//! `string.find`, `match` and `gmatch`, on [`pattern`](crate::lua::pattern).

use std::rc::Rc;

use mlua::{IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value};

use crate::lua::budget::Budget;
use crate::lua::pattern::{Capture, Match, Search};

type Text = LuaString;

pub(crate) fn install(lua: &Lua, budget: &Rc<Budget>) -> mlua::Result<()> {
    let string: Table = lua.globals().raw_get("string")?;

    let left = budget.clone();
    let find = move |lua: &Lua, (text, pattern, init, plain): (Text, Text, Option<i64>, bool)| {
        let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
        let (mut search, from) = (Search::new(&text, &pattern, &left), offset(&text, init));
        match if plain { search.literally(from) } else { search.first(from) }? {
            Some(Match { span, captures }) => {
                (span.start + 1, span.end, values(lua, &text, captures)?).into_lua_multi(lua)
            }
            None => Value::Nil.into_lua_multi(lua),
        }
    };
    string.raw_set("find", lua.create_function(find)?)?;

    let left = budget.clone();
    let match_ = move |lua: &Lua, (text, pattern, init): (Text, Text, Option<i64>)| {
        let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
        let found = Search::new(&text, &pattern, &left).first(offset(&text, init))?;
        captured(lua, &text, found)
    };
    string.raw_set("match", lua.create_function(match_)?)?;

    // The iterator keeps its strings in Lua, where they count against the memory limit.
    let left = budget.clone();
    let next = lua.create_function(move |lua, (text, pattern, from): (Text, Text, usize)| {
        let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
        let found = Search::new(&text, &pattern, &left).anywhere(from)?;
        let resume = found.as_ref().map_or(from, |it| it.span.end.max(it.span.start + 1));
        Ok((resume, captured(lua, &text, found)?))
    })?;
    lua.load(GMATCH).set_name("=library").call(next)
}

const GMATCH: &str = "
local next_match = ...
function string.gmatch(text, pattern)
  local from = 0
  local function step(resume, ...) from = resume return ... end
  return function() return step(next_match(text, pattern, from)) end
end
string.gfind = string.gmatch";

/// From Lua's positions, which start at 1 and count backwards when negative.
fn offset(text: &[u8], position: Option<i64>) -> usize {
    let position = position.unwrap_or(1);
    let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
    if position < 0 {
        text.len().saturating_sub(distance)
    } else {
        distance.saturating_sub(1).min(text.len())
    }
}

/// The captures or, for a pattern without any, the whole match.
fn captured(lua: &Lua, text: &[u8], found: Option<Match>) -> mlua::Result<MultiValue> {
    match found {
        None => Value::Nil.into_lua_multi(lua),
        Some(Match { span, captures }) if captures.is_empty() => {
            values(lua, text, vec![Capture::Text(span)])
        }
        Some(Match { captures, .. }) => values(lua, text, captures),
    }
}

fn values(lua: &Lua, text: &[u8], captures: Vec<Capture>) -> mlua::Result<MultiValue> {
    let value = |capture| match capture {
        Capture::Text(span) => {
            lua.create_string(text.get(span).unwrap_or_default()).map(Value::String)
        }
        Capture::Position(offset) => lua.pack(offset + 1),
        Capture::Open(_) => Err(mlua::Error::runtime("unfinished capture")),
    };
    captures.into_iter().map(value).collect()
}
