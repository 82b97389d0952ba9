//! One call of a Lua script. Every call gets an interpreter of its own, so nothing passes from one
//! object to the next.

mod budget;
mod json;
mod kube;
mod pattern;
mod strings;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use evenkeel_core::interpret::rules::{Engine, Operation};
use mlua::chunk::ChunkMode;
use mlua::{Error, Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, VmState};
use serde_json::Value;

pub(crate) use self::budget::Allowance;
use self::budget::Budget;

/// What a script may allocate on top of its arguments.
const MEMORY_MIB: usize = 16;
const INSTRUCTIONS_PER_CHECK: u32 = 100;

/// Lua 5.1 with the libraries that Karmada offers. A call blocks for about a second at most.
pub struct Sandbox;

impl Engine for Sandbox {
    fn check(&self, script: &str) -> Result<(), String> {
        let lua = Lua::new_with(StdLib::NONE, LuaOptions::new());
        lua.and_then(|lua| compile(&lua, script).map(drop)).map_err(|error| describe(&error))
    }

    fn run(
        &self,
        operation: Operation,
        script: &str,
        arguments: &[&Value],
    ) -> Result<[Value; 2], String> {
        attempt(operation, script, arguments, Allowance::FULL)
            .unwrap_or_else(|| Err(Allowance::FULL.complaint()))
    }
}

/// `None` if the call has used up its allowance.
pub(crate) fn attempt(
    operation: Operation,
    script: &str,
    arguments: &[&Value],
    allowance: Allowance,
) -> Option<Result<[Value; 2], String>> {
    let budget = Rc::new(Budget::new(allowance));
    let outcome = call(operation, script, arguments, budget.clone());
    (outcome.is_ok() || !budget.is_spent()).then(|| outcome.map_err(|error| describe(&error)))
}

fn call(
    operation: Operation,
    script: &str,
    arguments: &[&Value],
    budget: Rc<Budget>,
) -> mlua::Result<[Value; 2]> {
    let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
    let lua = Lua::new_with(libraries, LuaOptions::new())?;
    let main = compile(&lua, script)?;
    let given = arguments.iter().map(|argument| json::to_lua(&lua, argument));
    let given = given.collect::<mlua::Result<MultiValue>>()?;

    strings::install(&lua, &budget)?;
    let kube = kube::module(&lua, &budget)?;
    let left = budget.clone();
    let check_budget = lua.create_function(move |_, ()| left.spend(1))?;
    let prelude = lua.load(include_str!("prelude.lua")).set_name("=library");
    let invoke: Function = prelude.call((kube, check_budget))?;

    lua.set_memory_limit(lua.used_memory() + (MEMORY_MIB << 20))?;
    let every = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
    lua.set_hook(every, move |_, _| {
        budget.spend(INSTRUCTIONS_PER_CHECK as usize).map(|()| VmState::Continue)
    })?;
    let (first, second) = invoke.call((main, operation.function(), given))?;
    let originals = if operation.rewrites_object() { arguments } else { &[] };
    Ok([json::from_lua(&first, originals)?, json::from_lua(&second, &[])?])
}

/// Bytecode is refused: Lua does not verify it.
fn compile(lua: &Lua, script: &str) -> mlua::Result<Function> {
    lua.load(script).set_name("=script").set_mode(ChunkMode::Text).into_function()
}

/// One line, the same each time, since it is kept in a condition. The caller shortens it, once it
/// has looked for a Secret's content.
fn describe(error: &Error) -> String {
    let text = match error {
        Error::CallbackError { cause, .. } => return describe(cause),
        Error::RuntimeError(message) | Error::SyntaxError { message, .. } => message.clone(),
        Error::MemoryError(_) => "not enough memory".into(),
        other => other.to_string(),
    };
    match text.lines().next().unwrap_or_default() {
        "not enough memory" => format!("it used more than {MEMORY_MIB} MiB of memory"),
        line => line.into(),
    }
}
