-- A participant's stored work: requests that it has answered with 202, its own jobs, and its webhooks.
-- Each is run when it is due, and kept until what it sends has been taken. All of it runs inside a
-- transaction.

local barrier = require "skald.sandbox.barrier"
local json = require "skald.json"

local jobs = {}

local FIRST_WAIT_MS, LONGEST_WAIT_MS = 500, 30000
local MAX_TRIES = 3000 -- about a day

jobs.SCHEMA = [[
  create table if not exists skald_job (
    id integer primary key autoincrement, route text not null, key text, callback text,
    method text not null, target text not null, head text not null, body text not null,
    due_at integer not null, tries integer not null default 0, answer text, unique (route, key));
  create index if not exists skald_job_by_due on skald_job (due_at);
]]

---@class Job
---@field id integer
---@field route string
---@field key string?
---@field callback string?
---@field method string a request's, or else "work" or "webhook"
---@field target string
---@field head string
---@field body string
---@field due_at integer
---@field tries integer
---@field answer string? what is sent to `callback`, once it has run

---A repeat joins the job that is there, and says where the callback should go now.
---@param db Database
---@param job Job
function jobs.add(db, job)
  db:run(
    [[insert into skald_job (route, key, callback, method, target, head, body, due_at, answer)
      values (?, ?, ?, ?, ?, ?, ?, ?, ?) on conflict do update
      set callback = excluded.callback, due_at = iif(answer is null, due_at, 0)]],
    job.route,
    job.key,
    job.callback,
    job.method,
    job.target,
    job.head,
    job.body,
    job.due_at,
    job.answer
  )
end

jobs.NEVER = 1 << 60 -- as the time that one is due

---@param db Database
---@return Job?
function jobs.first(db)
  return db:row("select * from skald_job where due_at < ? order by due_at limit 1", jobs.NEVER)
end

---The job that is due, if any, with its next try already set in case this one fails.
---@param db Database
---@param now integer
---@param on_giving_up fun(job: Job)
---@return Job?
---@return integer? delay until it is worth asking again
function jobs.take(db, now, on_giving_up)
  local job = jobs.first(db)
  if not job or job.due_at > now then return nil, job and job.due_at - now end
  if job.tries >= MAX_TRIES then
    on_giving_up(job)
    jobs.forget(db, job.id, job.callback)
    return nil, 0
  end
  local wait = math.min(FIRST_WAIT_MS << math.min(job.tries, 10), LONGEST_WAIT_MS)
  db:run("update skald_job set tries = tries + 1, due_at = ? where id = ?", now + wait, job.id)
  return job, 0
end

---@param db Database
---@param job Job
---@param reply EncodedReply
function jobs.answer(db, job, reply)
  local body = json.decode(reply.body)
  if reply.status >= 300 and type(body) ~= "table" then body = {} end
  job.answer = json.encode(
    reply.status < 300 and { ok = true, result = body }
      or { ok = false, code = body.code, message = body.detail or body.message }
  )
  db:run("update skald_job set answer = ? where id = ?", job.answer, job.id)
end

---@param db Database
---@param id integer|string
---@param callback string? where it was delivered; the job stays if that has changed since
function jobs.forget(db, id, callback)
  db:run("delete from skald_job where id = ? and callback is ?", id, callback)
end

---A webhook needs a 2xx. A callback that is refused would be refused again.
---@param db Database
---@param id string
---@param callback string
---@param status integer 0 for no reply
function jobs.note_answer(db, id, callback, status)
  local job = db:row("select method from skald_job where id = ?", id)
  local is_refused = status >= 300 and not barrier.is_passing(status)
  if job and (status // 100 == 2 or is_refused and job.method ~= "webhook") then
    jobs.forget(db, id, callback)
  end
end

return jobs
