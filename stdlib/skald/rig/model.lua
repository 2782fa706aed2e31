-- A Lua participant in a simulation, as the rig holds it. See skald.sandbox.model for its inside.
--
-- Thousands of trials send it the same few sequences of requests. So it keeps a tree of those with
-- their answers, and runs only when a trial leaves the tree, after going over that sequence again.
-- If it then answers otherwise, it has chance of its own, and from then on it always runs.

local exit = require "skald.toolkit.exit"
local json = require "skald.json"
local sandbox = require "skald.sandbox"

local model = {}

---@class Model
---@field name string
---@field has_state boolean
---@field barrier boolean
---@field serials { name: string }[] its columns of row numbers
---@field place Place?
---@field first_state string? JSON
---@field is_erratic boolean?
---@field has_misled boolean? it has turned out erratic since its reset, so the trial is void
---@field package box Sandbox
---@field package roots table<integer, Moment> by seed
---@field package size integer of the trees
---@field package moment Moment where the trial has brought it
---@field package actual Moment? where its sandbox really is
local Model = {}
Model.__index = Model

local MOST_MOMENTS = 20000

---@class Moment a participant after some sequence of calls into its sandbox
---@field before Moment?
---@field seed integer? of a root
---@field now integer?
---@field arguments string[]? of the call that led here
---@field results table?
---@field next table<string, Moment> by arguments, and by the time if that was read
---@field state string?

---@param script Script
---@param limits Limits
---@return Model
function model.open(script, limits)
  local box = sandbox.open("model", limits)
  local opened, facts = box:call("open", script.bundle)
  if not opened then exit.usage("%s", facts) end
  local self = setmetatable(json.decode(facts), Model)
  self.name, self.box, self.roots, self.size = script.name, box, {}, 0
  self:reset(1)
  self.first_state = self:state()
  return self
end

---@param seed integer
function Model:reset(seed)
  self.has_misled = false
  if self.is_erratic or self.size > MOST_MOMENTS then
    self.roots, self.size = {}, 0
  end
  self.roots[seed] = self.roots[seed] or { seed = seed, next = {} }
  self.moment = self.roots[seed]
end

---@param self Model
---@param moment Moment whose `before` is where the sandbox is
---@return table results
local function enact(self, moment)
  self.actual = moment
  if moment.seed then return { assert(self.box:call("reset", tostring(moment.seed))) } end
  self.box:call("set_time", tostring(moment.now))
  return { self.box:call(table.unpack(moment.arguments)) }
end

---@param self Model
local function catch_up(self)
  local way, moment = {}, self.moment
  while moment and moment ~= self.actual do
    way[#way + 1], moment = moment, moment.before
  end
  for i = #way, 1, -1 do
    local results = enact(self, way[i])
    for n, result in ipairs(way[i].results or {}) do
      if results[n] ~= result then
        self.is_erratic, self.has_misled = true, true
      end
    end
  end
end

---@param self Model
---@param now integer
---@param ... string a function of the sandbox's entry, and its arguments
---@return any ...
local function call_into(self, now, ...)
  local arguments, before = { ... }, self.moment
  local key = table.concat(arguments, "\1")
  local moment = before.next[key] or before.next[key .. "\1" .. now]
  if not moment then
    catch_up(self)
    moment = { before = before, now = now, arguments = arguments, next = {} }
    moment.results, self.size = enact(self, moment), self.size + 1
    before.next[select(2, self.box:call "has_read_time") and key .. "\1" .. now or key] = moment
  end
  self.moment = moment
  return table.unpack(moment.results, 1, 7)
end

---@param reply string that of a handler with a Lua error
---@return string
local function bug_in(reply) return (json.decode(reply) or {}).detail or reply end

---@param call SimCall
---@param now integer
---@return integer status
---@return string body
---@return string? bug
---@return string? has_work
function Model:handle(call, now)
  local handled, body, status, has_work =
    call_into(self, now, "handle", call.method, call.target, call.head, call.body or "")
  if handled then return math.tointeger(status), body, nil, has_work end
  return 500, body, bug_in(body)
end

---@class Work what came of asking for one deferred job
---@field delay integer? until it is worth asking again
---@field kind "work"|"webhook"|nil unless it is a deferred request
---@field job string? with the `url`, `body` and `head` of what it sends
---@field url string?
---@field body string?
---@field head string?
---@field bug string?

---@param now integer
---@param held string the kinds that are held back instead, until `release`
---@return Work
function Model:work(now, held)
  local worked, kind, delay, job, url, body, head = call_into(self, now, "work", held)
  if not worked then return { bug = bug_in(kind) } end
  return {
    kind = kind,
    delay = delay and math.tointeger(delay),
    job = job,
    url = url,
    body = body,
    head = head,
  }
end

function Model:release() assert(call_into(self, 0, "release")) end

---@param work Work that has been sent
---@param status integer
function Model:note_answer(work, status)
  assert(call_into(self, 0, "note_answer", work.job, work.url, tostring(status)))
end

---@return string? # JSON
function Model:state()
  if not self.has_state or self.moment.state then return self.moment.state end
  catch_up(self)
  local read, state = self.box:call "state"
  if not read then
    exit.usage("the `state` of participant '%s' fails: %s", self.name, bug_in(state))
  end
  self.moment.state = state
  return state
end

function Model:close() local _ <close> = self.box end

return model
