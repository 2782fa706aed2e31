-- A Lua participant in a simulation, as the rig holds it. See skald.sandbox.model for its inside.

local exit = require "skald.cli.exit"
local json = require "skald.json"
local sandbox = require "skald.sandbox"

local model = {}

---@class Model
---@field name string
---@field has_state boolean
---@field barrier boolean
---@field place Place?
---@field first_state string? JSON
---@field package box Sandbox
---@field package is_used boolean
---@field package time integer?
local Model = {}
Model.__index = Model

---@param script Script
---@param limits Limits
---@return Model
function model.open(script, limits)
  local box = sandbox.open("model", limits)
  local opened, facts = box:call("open", script.bundle)
  if not opened then exit.usage("%s", facts) end
  local self = setmetatable(json.decode(facts), Model)
  self.name, self.box, self.is_used = script.name, box, true
  self.first_state = self:state()
  return self
end

---@param seed integer
function Model:reset(seed)
  if self.is_used then assert(self.box:call("reset", tostring(seed))) end
  self.is_used = false
end

---@param self Model
---@param now integer
local function wake(self, now)
  if now ~= self.time then self.box:call("set_time", tostring(now)) end
  self.time, self.is_used = now, true
end

---@param reply string that of a handler with a Lua error
---@return string
local function bug_in(reply) return (json.decode(reply) or {}).detail or reply end

---@param call SimCall
---@param now integer
---@return integer status
---@return string body
---@return string? bug
function Model:handle(call, now)
  wake(self, now)
  local head = call.head:gsub("[\r%z]+\n?", "\n")
  local handled, body, status =
    self.box:call("handle", call.method, call.target, head, call.body or "")
  if handled then return math.tointeger(status), body end
  return 500, body, bug_in(body)
end

---@class Work what came of asking for one deferred job
---@field delay integer? until it is worth asking again
---@field job string? with the `url` and `body` of its callback
---@field url string?
---@field body string?
---@field bug string?

---@param now integer
---@return Work
function Model:work(now)
  wake(self, now)
  local worked, delay, job, url, body = self.box:call "work"
  if not worked then return { bug = bug_in(delay) } end
  return { delay = delay and math.tointeger(delay), job = job, url = url, body = body }
end

---@param work Work whose callback has been taken
function Model:forget(work) assert(self.box:call("forget", work.job, work.url)) end

---@return string? # JSON
function Model:state()
  if not self.has_state or not self.is_used then return self.first_state end
  local read, state = self.box:call "state"
  if not read then
    exit.usage("the `state` of participant '%s' fails: %s", self.name, bug_in(state))
  end
  return state
end

function Model:close() local _ <close> = self.box end

return model
