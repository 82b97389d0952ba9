-- Narrows the standard library to what Karmada offers, and closes the ways round the budget.
-- Returns the function through which a script is called.
local kube, check_budget = ...
local G, error, pcall, select, tostring, type = _G, error, pcall, select, tostring, type
local insert, remove, sort = table.insert, table.remove, table.sort

local function withdraw(library, prefix, names)
  for _, name in ipairs(names) do
    library[name] = function() error(prefix .. name .. " is not available", 2) end
  end
end
withdraw(G, "", {
  "collectgarbage", "dofile", "getfenv", "getmetatable", "load", "loadfile", "loadstring",
  "module", "newproxy", "rawequal", "rawget", "rawset", "setfenv", "setmetatable",
})
withdraw(string, "string.", { "dump", "gsub", "rep" })
coroutine, gcinfo, table.foreach, table.foreachi = nil
os = { date = os.date, time = os.time }

local modules = { kube = kube, math = math, os = os, string = string, table = table }
function require(name)
  return modules[name] or error("there is no module " .. tostring(name), 2)
end

-- Scripts see Secrets, which must not reach the log.
function print() end

-- An address differs on each call, and would look like news in a status.
function G.tostring(value)
  local kind = type(value)
  return (kind == "table" or kind == "function") and kind or tostring(value)
end

local function within_budget(...)
  check_budget()
  return ...
end
function G.pcall(...)
  return within_budget(pcall(...))
end

-- The real xpcall runs its handler where the budget is not counted.
local function handled(handler, ok, ...)
  if ok then return true, ... end
  return false, (handler((...)))
end
function xpcall(body, handler)
  return handled(handler, within_budget(pcall(body)))
end

-- Nor are loops in C counted, so those that can be long are made in Lua.
function table.insert(list, ...)
  if type(list) ~= "table" then error("bad argument #1 to 'insert' (table expected)", 2) end
  if select("#", ...) ~= 2 then return insert(list, ...) end
  local position, value = ...
  for index = #list, position, -1 do list[index + 1] = list[index] end
  list[position] = value
end
function table.remove(list, position)
  if position == nil then return remove(list) end
  if position < 1 or position > #list then return nil end
  local value = list[position]
  for index = position, #list do list[index] = list[index + 1] end
  return value
end
function table.sort(list, before)
  sort(list, function(a, b)
    if before then return before(a, b) end
    return a < b
  end)
end

local function invoke(script, name, ...)
  script()
  if type(G[name]) ~= "function" then error("the script defines no function " .. name, 0) end
  return G[name](...)
end

return function(...)
  local ok, first, second = pcall(invoke, ...)
  if ok then return first, second end
  local kind = type(first)
  error((kind == "string" or kind == "userdata") and first or "it raised a " .. kind, 0)
end
