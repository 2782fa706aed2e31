-- The sandbox entry for one hook: turns a provider's request into a request of the API, and a reply.
-- interp/api/hooks.c is its other half.

package.loaded["skald.attempt"] = nil -- so that a trial load is like the real one

local bundle = require "skald.sandbox.bundle"
local environment = require "skald.sandbox.environment"
local failure = require "saga.failure"
local hook = require "saga.hook"
local json = require "skald.json"
local log_line = require "saga.log_line"
local names = require "skald.names"
local reply = require "saga.reply"
local secrets = require "skald.secrets"
local source = require "skald.source"
local text = require "skald.text"
local url = require "skald.url"

local entry = {}

---@type saga.Hook
local declared

---@type integer? the engine's time, while it has a request
local now

local NO_SECRETS = setmetatable(
  {},
  { __index = function() error("a hook has secrets only if it names its `service`", 2) end }
)

function environment.now() return now or text.now() end

---@param ... any
local function print_to_log(...)
  if now then text.log("INFO", ("hook '%s': %s"):format(declared.name, log_line(...))) end
end

---@param result any
---@param file string
local function adopt(result, file)
  if not hook.is_hook(result) then
    error(file .. ':1: the file must return a hook, as in: return saga.hook "name" { ... }', 0)
  end
  declared = result
end

---@param folder string
---@param file string
---@return string bundle
---@return string name
---@return string services NUL-terminated names
---@return string sagas likewise, that it starts
function entry.gather(folder, file)
  local result, gathered = bundle.gather(folder, file, print_to_log)
  adopt(result, file)
  return gathered,
    declared.name,
    names.entries { declared.service },
    names.entries(names.sorted(declared.starts))
end

---@param stored string
function entry.load(stored) adopt(bundle.run(stored, print_to_log)) end

---@return string # a JSON list of { file, line, message }
function entry.lint() return json.encode(require "skald.sandbox.lint"()) end

---@param given any
---@return integer status
---@return string body
---@return string type
local function spell_reply(given)
  local spelt = reply.of(given)
  if spelt.body == nil or type(spelt.body) == "string" then
    return spelt.status, spelt.body or "", spelt.type or "text/plain; charset=utf-8"
  end
  return spelt.status, json.encode(spelt.body), spelt.type or "application/json"
end

---@param saga string
---@return string
local function runs_of(saga) return ("/v1/sagas/%s/runs"):format(url.escape(saga)) end

---@param answer saga.HookAnswer
---@param id string
---@return string? target and the rest of the request, as hooks.c lists them
local function spell_request(answer, id)
  if answer.start then
    return runs_of(answer.start),
      url.quoted_key(answer.key or id),
      answer.input or "{}",
      not answer.key and "yes" or nil
  end
  if not answer.signal then return nil end
  local run = answer.run and "/v1/runs/" .. url.escape(answer.run)
    or runs_of(answer.saga) .. "/" .. url.escape(answer.key)
  local late = answer.late or nil
  return run .. "/signals/" .. url.escape(answer.signal),
    url.quoted_key(id),
    answer.payload or "{}",
    nil,
    answer.late ~= false and "yes" or nil,
    answer.step,
    late and runs_of(late.start) .. "#" .. url.quoted_key(late.key or id),
    late and (late.input or answer.payload or "{}"),
    late and late.start
end

---@param target string
---@param head string?
---@param body string?
---@param time string
---@param profiles string?
---@return integer status and the rest, as hooks.c lists them
function entry.handle(target, head, body, time, profiles)
  now, body = math.tointeger(time), body or ""
  local request = {
    target = target,
    query = url.parse_query(target:match "%?(.*)" or ""),
    headers = url.parse_headers(((head or ""):gsub("%z", "\n"))),
    body = body,
    time = now // 1000,
    secrets = declared.service and secrets.profile(profiles, declared.service).secrets
      or NO_SECRETS,
  }
  local answer = hook.check_answer(declared, declared.handle(request))
  local status, reply_body, type = spell_reply(answer.reply)
  return status,
    reply_body,
    type,
    spell_request(answer, answer.id or text.digest(target .. "\n" .. body))
end

---@param value any
---@param thread thread
---@return string message
---@return string? code if the hook has refused the request
function entry.explain(value, thread)
  if failure.evidence(value) then
    return secrets.conceal("a request is refused: " .. value.message), text.mend(value.code)
  end
  return secrets.conceal(
    source.report(value, thread, declared and source.start_of(declared.handle))
  )
end

return entry
