-- Acme Pay's webhooks, at POST /hooks/acme.

local acme = require "acme"
local saga = require "saga"

local TOLERANCE_SECONDS = 300 -- after which a copy of a genuine request is no longer taken

---@param request table
local function check_signature(request)
  local time, signature = (request.headers["Acme-Signature"] or ""):match "^t=(%d+),v1=(%x+)$"
  local expected = time and acme.signature(request.secrets.webhook_secret, time, request.body)
  if not saga.crypto.equal(signature, expected) then saga.reject "bad_signature" end
  if math.abs(request.time - tonumber(time)) > TOLERANCE_SECONDS then saga.reject "too_old" end
end

return saga.hook "acme" {
  service = "acme",
  starts = { "late_refund" },

  handle = function(request)
    check_signature(request)
    local event = saga.json.decode(request.body)
    local signal = ({ paid = "settled", failed = "settled", refunded = "refunded" })[event.status]
    if not (signal and event.reference) then return { reply = "success" } end -- not for a run
    return {
      run = event.reference,
      signal = signal,
      payload = event,
      id = event.id,
      late = event.status == "paid"
        and { start = "late_refund", key = event.txn, input = { txn = event.txn } },
      reply = "success",
    }
  end,
}
