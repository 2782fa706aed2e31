-- The barrier, which makes a participant safe against repeated, missing and late calls.
-- It runs inside the handler's transaction, so its records and the handler's writes are one commit.

local barrier = {}

barrier.SCHEMA = [[
  create table if not exists skald_reply (
    route text, key text, fingerprint text not null, status integer not null, body text not null,
    primary key (route, key));
  create table if not exists skald_barrier (
    run text, step text, route text, succeeded integer not null, closed integer not null,
    primary key (run, step, route)) without rowid;
]]

---@class EncodedReply
---@field status integer
---@field body string

---@class Delivery one writing request
---@field route string
---@field fingerprint string of its target and body
---@field key string?
---@field run string?
---@field step string?
---@field compensates boolean
---@field undoes string|false|nil as the participant declares for the route
---@field handle fun(): EncodedReply runs the handler; its writes are undone if it refuses
---@field refuse fun(status: integer, code: string, message: string): EncodedReply

---Whether a status asks for the same request again, later.
---@param status integer
---@return boolean
function barrier.is_passing(status)
  return status >= 500 or status == 408 or status == 425 or status == 429
end

local RECORD = [[
  insert into skald_barrier values (?, ?, ?, ?, ?) on conflict do update
  set succeeded = max(succeeded, excluded.succeeded), closed = max(closed, excluded.closed)
]]

---@param db Database
---@param delivery Delivery
---@param route string
---@return { succeeded: integer?, closed: integer? }
local function record_of(db, delivery, route)
  local query =
    "select succeeded, closed from skald_barrier where run = ? and step = ? and route = ?"
  return db:row(query, delivery.run, delivery.step, route) or {}
end

---@param db Database
---@param delivery Delivery
---@return EncodedReply
local function compensate(db, delivery)
  if not delivery.undoes then return delivery.handle() end
  local happened = record_of(db, delivery, delivery.undoes).succeeded == 1
  db:run(RECORD, delivery.run, delivery.step, delivery.undoes, false, true)
  return happened and delivery.handle() or { status = 200, body = '{"ok":true,"skipped":true}' }
end

---@param db Database
---@param delivery Delivery
---@return EncodedReply
local function act(db, delivery)
  if record_of(db, delivery, delivery.route).closed == 1 then
    return delivery.refuse(409, "compensated", "this step has been compensated already")
  end
  local reply = delivery.handle()
  if reply.status < 300 then
    db:run(RECORD, delivery.run, delivery.step, delivery.route, true, false)
  end
  return reply
end

---@param db Database
---@param delivery Delivery
---@return EncodedReply
local function first_delivery(db, delivery)
  if not (delivery.run and delivery.step) then return delivery.handle() end
  return (delivery.compensates and compensate or act)(db, delivery)
end

---@param db Database
---@param delivery Delivery
---@return EncodedReply
function barrier.pass(db, delivery)
  -- Not stored, so that the same call works once the participant is fixed.
  if delivery.compensates and delivery.undoes == nil then
    local message =
      "'%s' got a compensation, but `undoes` does not list it; map it to the route that it undoes, or to false"
    return delivery.refuse(400, "not_a_compensation", message:format(delivery.route))
  end
  if not delivery.key then return first_delivery(db, delivery) end
  local stored =
    db:row("select * from skald_reply where route = ? and key = ?", delivery.route, delivery.key)
  if stored and stored.fingerprint == delivery.fingerprint then return stored end
  if stored then
    return delivery.refuse(
      422,
      "key_reused",
      "this Idempotency-Key came before with another request"
    )
  end
  local reply = first_delivery(db, delivery)
  if barrier.is_passing(reply.status) then return reply end
  local insert = "insert into skald_reply values (?, ?, ?, ?, ?)"
  db:run(insert, delivery.route, delivery.key, delivery.fingerprint, reply.status, reply.body)
  return reply
end

return barrier
