-- Failures: the errors that a script can expect. Anything else that it raises is a bug.

local attempt = package.loaded["skald.attempt"] -- a participant has none
local options = require "skald.options"
local text = require "skald.text"

local failure = {}

failure.KINDS =
  { timeout = true, error = true, unavailable = true, conflict = true, rejected = true, bug = true }

---The kinds that a script can expect, and that `optional = true` stands for.
failure.CATCHABLE = options.merge(failure.KINDS)
failure.CATCHABLE.bug = nil

local MAX_MESSAGE_BYTES = 2000

---As a code or a message in the journal.
---@param words string
---@return string
function failure.clipped(words) return text.mend(words:sub(1, MAX_MESSAGE_BYTES)) end

---@class saga.Failure
---@field kind "timeout"|"error"|"unavailable"|"conflict"|"rejected"
---@field code string
---@field message string
---@field status integer?
---@field body any
local Failure = {}

---@return string
function Failure:__tostring() return ("%s (%s): %s"):format(self.kind, self.code, self.message) end

---@type table<saga.Failure, { detail: table?, retry_after: integer? }> what only the engine needs
local evidence = setmetatable({}, { __mode = "k" })

---@param fields saga.Failure
---@param found { detail: table?, retry_after: integer? }?
function failure.raise(fields, found)
  evidence[fields] = found or {}
  error(setmetatable(fields, Failure))
end

---@param value any
---@return { detail: table?, retry_after: integer? }? # nil unless it is a failure
function failure.evidence(value) return evidence[value] end

---@param kind string
---@param code string
---@param message any
local function refuse(kind, code, message)
  if attempt then attempt.judge(kind) end
  failure.raise { kind = kind, code = code, message = tostring(message or code) }
end

---Fails for a business reason. It says that the last call, if it was answered, had no effect.
---@param code string|integer
---@param message string?
function failure.reject(code, message)
  if code ~= nil and type(code) ~= "string" and type(code) ~= "number" then
    options.expected({ label = "the code of saga.reject" }, "a string", code)
  end
  refuse("rejected", tostring(code or "rejected"), message)
end

---Fails because someone else changed the thing first. The last call is tried under a new key.
---@param message string?
function failure.conflict(message) refuse("conflict", "conflict", message) end

return failure
