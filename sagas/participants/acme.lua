-- Acme Pay behaves as payment providers do. It has no barrier and ignores Skald's headers. Its tokens
-- expire, it checks signatures, it answers "processing", it refunds only by transaction number, and
-- its webhooks come twice and out of order.

local saga = require "saga"
local crypto = saga.crypto

local OAUTH =
  { token_url = "/oauth/token", client_id = "shop", client_secret = "test-client-secret" }
local SECRETS = { signing_key = "test-signing-key", webhook_secret = "test-webhook-secret" }
local TOKEN_SECONDS, CLAIMED_SECONDS, TOLERANCE_SECONDS = 90, 3600, 300 -- tokens die before they say

---@param key string
---@param time integer|string
---@param text string
---@return string
local function sign(key, time, text) return crypto.hex(crypto.hmac(key, time .. "." .. text)) end

---@param request table
---@return string? problem
local function find_fault(request)
  local expiry, proof = (request.headers.authorization or ""):match "^Bearer (%d+)%.(%x+)$"
  if not expiry or proof ~= sign(OAUTH.client_secret, expiry, "") then return "invalid_token" end
  if tonumber(expiry) < os.time() then return "token_expired" end
  local time, signature = (request.headers["acme-signature"] or ""):match "^t=(%d+),v1=(%x+)$"
  local text = ("%s %s\n%s"):format(request.method, request.target, request.text)
  if not time or signature ~= sign(SECRETS.signing_key, time, text) then return "bad_signature" end
  if math.abs(os.time() - tonumber(time)) > TOLERANCE_SECONDS then return "stale_signature" end
end

---@param handler fun(request: table, db: Database): any
---@return function
local function guarded(handler)
  return function(request, db)
    local problem = find_fault(request)
    return problem and saga.reply(401, { error = problem }) or handler(request, db)
  end
end

---@param request table
---@param payment table
---@param status string
---@param after string?
local function announce(request, payment, status, after)
  local id = ("evt-%s-%s"):format(payment.request_id, status)
  request:send(
    "/hooks/acme",
    { id = id, status = status, reference = payment.reference, txn = payment.txn },
    { after = after }
  )
end

---@param request table
---@param db Database
local function settle(request, db)
  local payment = db:row("select * from payment where reference = ?", request.body)
  local is_covered = db:run(
    "update account set balance = balance - ?1 where id = ?2 and balance >= ?1",
    payment.amount,
    payment.account
  ) == 1
  local outcome = is_covered and "status = 'paid', txn = 'txn-' || rowid"
    or "status = 'failed', reason = 'insufficient_funds'"
  payment =
    db:row("update payment set " .. outcome .. " where reference = ? returning *", request.body)
  announce(request, payment, payment.status)
  announce(request, payment, "processing", "20ms")
  announce(request, payment, payment.status, "150ms")
end

---@param request table
---@param db Database
local function pay_back(request, db)
  local payment =
    db:row("update payment set refund = 'refunded' where txn = ? returning *", request.body)
  db:run("update account set balance = balance + ? where id = ?", payment.amount, payment.account)
  announce(request, payment, "refunded")
end

return saga.participant "acme" {
  barrier = false,
  settings = { oauth = OAUTH, secrets = SECRETS },
  schema = [[
    create table account (id text primary key, balance integer not null);
    create table payment (
      request_id text not null unique, reference text unique, order_id text,
      account text not null, amount integer not null check (amount > 0),
      status text not null default 'processing', reason text, txn text unique, refund text);
    insert into account values ('alice', 100000000), ('bob', 500);
    insert into payment (rowid, request_id, account, amount, status, txn)
      values (0, 'old', 'alice', 700, 'paid', 'txn-0');
  ]],
  state = function(db) return db:rows "select * from account order by id" end,
  jobs = { settle = settle, pay_back = pay_back },

  prepare = function(webhook)
    local signature = sign(SECRETS.webhook_secret, webhook.time, webhook.body)
    webhook.headers["Acme-Signature"] = ("t=%d,v1=%s"):format(webhook.time, signature)
  end,

  ["POST /oauth/token"] = function(request)
    local expected = "Basic " .. crypto.base64(OAUTH.client_id .. ":" .. OAUTH.client_secret)
    if request.headers.authorization ~= expected then
      return saga.reply(401, { error = "invalid_client" })
    end
    local expiry = os.time() + TOKEN_SECONDS
    return {
      access_token = expiry .. "." .. sign(OAUTH.client_secret, expiry, ""),
      token_type = "Bearer",
      expires_in = CLAIMED_SECONDS,
    }
  end,

  ["POST /payments"] = guarded(function(request, db)
    local form = request.body
    if (math.tointeger(tonumber(form.amount)) or 0) <= 0 then saga.reject "bad_amount" end
    local added = db:run(
      [[insert into payment (request_id, reference, order_id, account, amount)
        values (?, ?, ?, ?, ?) on conflict do nothing]],
      request.headers["acme-request-id"],
      form.reference,
      form["metadata[order]"],
      form.customer,
      form.amount
    )
    if added == 1 then request:later("100ms", "settle", form.reference) end
    return saga.reply(201, { status = "processing" })
  end),

  ["GET /payments"] = guarded(
    function(request, db)
      return db:row(
        "select status, reason, txn from payment where reference = ?",
        request.query.reference
      ) or saga.reply(404, { error = "no_such_payment" })
    end
  ),

  ["POST /refunds"] = guarded(function(request, db)
    local txn = request.body.txn
    local payment = db:row("select refund from payment where txn = ?", txn)
    if not payment then saga.reject "no_such_transaction" end
    if not payment.refund then
      db:run("update payment set refund = 'processing' where txn = ?", txn)
      request:later("100ms", "pay_back", txn)
    end
    return { status = "processing" }
  end),

  ["GET /refunds/{txn}"] = guarded(
    function(request, db)
      return db:row("select refund as status from payment where txn = ?", request.path.txn)
    end
  ),
}
