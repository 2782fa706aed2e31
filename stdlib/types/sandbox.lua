---@meta skald.sandbox
-- Lua states for users' code (interp/cli/sandbox_module.c).

---@class Sandbox
local Sandbox = {}

---Calls a function of the entry, which gets six arguments and gives six results. After `false` come
---the results of the entry's `explain`.
---@param name string
---@param ... string?
---@return boolean
---@return string? ...
function Sandbox:call(name, ...) end

---@class skald.sandbox
---@field open fun(entry: "saga"|"participant"|"model"|"hook"|"conf", limits: Limits): Sandbox
local sandbox = {}

return sandbox
