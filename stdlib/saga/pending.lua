-- saga.pending: "answered, but still processing". interp/engine/pending.c does the asking again.

local attempt = package.loaded["skald.attempt"] -- a participant or a hook has none
local options = require "skald.options"
local source = require "skald.source"

local pending = {}

local DEFAULT_WAIT_MS = 10000

local check = options.record { after = options.timeout, signal = options.string }

---Ends the function, like a call that is answered with 202.
---@param given { after: string|number|nil, signal: string? }?
function pending.declare(given)
  local checked = check(given or {}, { label = "saga.pending" })
  if not attempt then error("saga.pending is only for the steps of a saga", 0) end
  if checked.signal then options.declaration("signal", checked.signal, "/") end
  attempt.pend(checked.after or not checked.signal and DEFAULT_WAIT_MS or nil, checked.signal)
end

---Which function will be pending is not known before it runs, but its signal may come early.
---@param known table<string, boolean> gains the names that the scripts give as `signal = "name"`
function pending.add_signals(known)
  for _, text in pairs(source.files) do
    for arguments in text:gmatch "pending%s*%(?%s*(%b{})" do
      local _, name = arguments:match "signal%s*=%s*([\"'])(.-)%1"
      if name then known[name] = true end
    end
  end
end

return pending
