-- Keeps a server's hooks in step with its folder hooks/. One whose file is broken goes on as it was.

local scripts = require "skald.toolkit.scripts"
local text = require "skald.text"

local hook_loader = {}

---@class HookLoader
---@field package own Hosting
---@field package served table<string, Script> by name
---@field package signature string?
---@field package problems string[]
local HookLoader = {}
HookLoader.__index = HookLoader

---@param own Hosting
---@return HookLoader
function hook_loader.new(own)
  return setmetatable({ own = own, served = {}, problems = {} }, HookLoader)
end

---@param self HookLoader
---@param script Script
---@return string? problem
local function serve(self, script)
  local before = self.served[script.name]
  if not (before and before.bundle == script.bundle) then
    local problem = self.own:set_hook(script.name, script.bundle)
    if problem then return problem end
    if self.signature then text.log("INFO", ("hook '%s' is loaded"):format(script.name)) end
  end
  self.served[script.name] = script
end

---@param signature string of the files; if it is the same as before, nothing is read
---@param rereads boolean? even then
---@return string[] problems
function HookLoader:update(signature, rereads)
  if signature == self.signature and not rereads then return self.problems end
  local is_named, is_broken = {}, {}
  self.problems = {}
  for _, script in ipairs(scripts.load_hooks(self.own.settings)) do
    local problem = script.problem or serve(self, script)
    self.problems[#self.problems + 1], is_broken[script.path] = problem, problem
    if not problem then is_named[script.name] = true end
  end
  for name, script in pairs(self.served) do
    if not is_named[name] and not is_broken[script.path] then
      self.own:set_hook(name, nil)
      self.served[name] = nil
      text.log("INFO", ("hook '%s' has no file, and is served no more"):format(name))
    end
  end
  self.signature = signature
  return self.problems
end

return hook_loader
