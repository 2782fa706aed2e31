-- Acme Pay, a payment provider that knows nothing of Skald. Its OAuth client and its secrets are settings.

local saga = require "saga"
local crypto = saga.crypto

local acme = {}

---@param key string
---@param time integer|string
---@param text string
---@return string
function acme.signature(key, time, text) return crypto.hex(crypto.hmac(key, time .. "." .. text)) end

---A function, since a hook shares this module and cannot declare a service.
---@return saga.Service
function acme.service()
  return saga.service("acme", {
    idempotency_header = "Acme-Request-Id",
    prepare = function(request)
      local text = ("%s %s\n%s"):format(request.method, request.target, request.body or "")
      local signature = acme.signature(request.secrets.signing_key, request.time, text)
      request.headers["Acme-Signature"] = ("t=%d,v1=%s"):format(request.time, signature)
    end,
  })
end

---Asking again sends the POST again, which Acme answers from its records.
---@param service saga.Service
---@param txn string
---@param after string
---@return table?
function acme.refund(service, txn, after)
  service:post("/refunds", nil, { form = { txn = txn } })
  if service:get("/refunds/{txn}", { path = { txn = txn } }).status == "refunded" then
    return nil
  end
  return saga.pending { after = after, signal = "refunded" }
end

return acme
