//! What `require("kube")` gives a script.

use std::rc::Rc;

use evenkeel_api::Quantity;
use evenkeel_core::interpret::kinds;
use mlua::{Error, FromLuaMulti, Function, Lua, Table, Value as LuaValue, Variadic};
use serde_json::{Value, json};

use crate::lua::budget::Budget;
use crate::lua::json::{from_lua, to_lua};

/// One call can take thousands of them, and is not interrupted.
const LONGEST_QUANTITY: usize = 100;

pub(crate) fn module(lua: &Lua, budget: &Rc<Budget>) -> mlua::Result<Table> {
    lua.create_table_from([
        ("resourceAdd", function(lua, budget, resource_add)?),
        ("getResourceQuantity", function(lua, budget, resource_quantity)?),
        ("accuratePodRequirements", function(lua, budget, pod_requirements)?),
        ("getPodDependencies", function(lua, budget, pod_dependencies)?),
    ])
}

fn function<Arguments: FromLuaMulti + 'static>(
    lua: &Lua,
    budget: &Rc<Budget>,
    body: fn(Arguments) -> mlua::Result<Value>,
) -> mlua::Result<Function> {
    let budget = budget.clone();
    lua.create_function(move |lua, arguments| {
        budget.spend(1)?;
        to_lua(lua, &body(arguments)?)
    })
}

fn resource_add(amounts: Variadic<LuaValue>) -> mlua::Result<Value> {
    let add = |sum: Quantity, amount| quantity(amount).map(|amount| sum + amount);
    Ok(amounts.iter().try_fold(Quantity::ZERO, add)?.to_string().into())
}

fn resource_quantity(amount: LuaValue) -> mlua::Result<Value> {
    let amount = quantity(&amount)?;
    if amount < Quantity::ZERO {
        return Err(Error::runtime(format!("the quantity {amount} is negative")));
    }
    Ok(amount.approximate().into())
}

fn pod_requirements(template: Table) -> mlua::Result<Value> {
    let workload = workload(&template, "")?;
    Ok(json!(kinds::of(&workload).requirements(&workload)))
}

fn pod_dependencies((template, namespace): (Table, Option<String>)) -> mlua::Result<Value> {
    let workload = workload(&template, namespace.as_deref().unwrap_or("default"))?;
    Ok(json!(kinds::of(&workload).dependencies(&workload)))
}

/// A Deployment of the pod template, which the built-in rules can read.
fn workload(template: &Table, namespace: &str) -> mlua::Result<Value> {
    let pod = from_lua(&template.raw_get("spec")?, &[])?;
    Ok(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace},
        "spec": {"template": {"spec": pod}},
    }))
}

fn quantity(amount: &LuaValue) -> mlua::Result<Quantity> {
    let text = match amount {
        LuaValue::Nil => return Ok(Quantity::ZERO),
        LuaValue::String(_) | LuaValue::Integer(_) | LuaValue::Number(_) => amount.to_string()?,
        other => other.type_name().into(),
    };
    if text.len() > LONGEST_QUANTITY {
        return Err(Error::runtime(format!(
            "text of over {LONGEST_QUANTITY} bytes is not a quantity"
        )));
    }
    text.parse().map_err(|_| Error::runtime(format!("{text:?} is not a quantity")))
}
