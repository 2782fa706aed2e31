-- The sandbox entry for one participant: opens its database and answers its requests.
-- Each request is one transaction, and its reply is returned only after the commit is synced.

local barrier = require "skald.sandbox.barrier"
local bundle = require "skald.sandbox.bundle"
local environment = require "skald.sandbox.environment"
local failure = require "saga.failure"
local jobs = require "skald.sandbox.jobs"
local json = require "skald.json"
local log_line = require "saga.log_line"
local open_database = require "skald.sandbox.participant_database"
local options = require "skald.options"
local outgoing = require "skald.sandbox.outgoing"
local participant = require "saga.participant"
local replies = require "saga.reply"
local source = require "skald.source"
local sql = require "skald.sql"
local text = require "skald.text"
local url = require "skald.url"

local entry = {}

---@type saga.Participant, Database
local declared, db
local serving, has_new_job = false, false

---@type table the metatable of requests
local Request

---@param job Job
local function store_job(job)
  jobs.add(db, job)
  has_new_job = true
end

---How a request is made one transaction. A model (skald.sandbox.model) has its own way.
entry.transactions = {
  write = function() sql.script(db, "begin immediate") end,
  read = function() sql.script(db, "begin") end,
  has_written = function() return sql.has_written(db) end,
  commit = function() sql.script(db, "commit") end,
  abort = function() sql.abort(db, "rollback") end,
}

---@type fun(level: string, message: string)
entry.log = text.log

---@type Place? where the latest handler starts
local handler_start

---@param ... any
local function print_to_log(...)
  if serving then entry.log("INFO", declared.name .. ": " .. log_line(...)) end
end

---@param result any
---@param file string
local function adopt(result, file)
  if not participant.is_participant(result) then
    error(
      file
        .. ':1: the file must return a participant, as in: return saga.participant "name" { ... }',
      0
    )
  end
  declared, Request = result, outgoing.class(result, store_job)
end

---Also tries the schema, on a database in memory.
---@param folder string
---@param file string
---@return string bundle
---@return string name
---@return nil services
---@return nil children
---@return string settings JSON
function entry.gather(folder, file)
  local result, gathered = bundle.gather(folder, file, print_to_log)
  adopt(result, file)
  db = open_database(declared, ":memory:")
  return gathered, declared.name, nil, nil, json.encode(declared.settings or {})
end

---@param stored string
---@param path string
---@return string name
function entry.open(stored, path)
  adopt(bundle.run(stored, print_to_log))
  db = open_database(declared, path)
  serving = true
  return declared.name
end

---@return string # a JSON list of { file, line, message }
function entry.lint() return json.encode(require "skald.sandbox.lint"()) end

---@return saga.Participant
---@return Database
function entry.opened() return declared, db end

---@param status integer
---@param code string
---@param message string
---@return EncodedReply
local function refuse(status, code, message)
  return {
    status = status,
    body = json.encode { status = status, code = text.mend(code), detail = text.mend(message) },
  }
end

---Keeps the traceback of a bug, which is gone once pcall has unwound.
---@param value any
---@return any
local function trace_bugs(value)
  -- Only strings: describing anything else could run the user's code with the CPU limit off.
  return type(value) == "string" and source.report(value, coroutine.running(), handler_start)
    or value
end

---@param route saga.Route
---@param request table
---@return EncodedReply
local function run_handler(route, request)
  handler_start = source.start_of(route.handler)
  sql.script(db, "savepoint handler")
  local succeeded, result = xpcall(route.handler, trace_bugs, setmetatable(request, Request), db)
  if succeeded then
    local reply = replies.of(result)
    if reply.status >= 400 then sql.script(db, "rollback to handler") end
    return {
      status = reply.status,
      body = json.encode(reply.body == nil and { ok = reply.status < 400 } or reply.body),
    }
  end
  if not failure.evidence(result) then error(result, 0) end
  sql.script(db, "rollback to handler")
  return refuse(result.kind == "conflict" and 412 or 422, result.code, result.message)
end

---@param route saga.Route
---@param request table
---@param target string
---@return EncodedReply
local function write(route, request, target)
  -- A probe asks the same question again and again, and must not get an old answer.
  if not declared.barrier or request.headers["saga-phase"] == "probe" then
    return run_handler(route, request)
  end
  local key = request.headers["idempotency-key"]
  return barrier.pass(db, {
    route = route.name,
    fingerprint = text.digest(target .. "\n" .. json.encode(request.body)),
    key = key and (key:match '^"(.*)"$' or key),
    run = request.headers["saga-run"],
    step = request.headers["saga-step"],
    compensates = request.headers["saga-phase"] == "compensate",
    undoes = declared.undoes[route.name],
    handle = function() return run_handler(route, request) end,
    refuse = refuse,
  })
end

---@param body string
---@param headers table<string, string>
---@return any
---@return string? problem
local function decode_body(body, headers)
  if body == "" then return {} end
  local value, problem = json.decode(body)
  local is_form = (headers["content-type"] or ""):find "x%-www%-form%-urlencoded"
    and not body:find "^%s*[{[]"
  if problem and is_form then return url.parse_query(body) end
  if
    problem
    and not (headers["content-type"] or "json"):find "json"
    and not body:find "^%s*[{[]"
  then
    return body
  end
  return value, problem
end

---@type saga.Route
local STATE_ROUTE = { handler = function() return declared.state(db) end }

---@class Arrival a request as it came
---@field method string
---@field target string below the participant's name
---@field head string a line for each header
---@field body string

---@param arrival Arrival
---@return saga.Route? route
---@return table|EncodedReply request or, without a route, the refusal
local function parse(arrival)
  local method, path, query = arrival.method, arrival.target:match "^([^?]*)%??(.*)$"
  local route, values = declared:find_route(method, path)
  if method == "GET" and path == "/_state" and declared.state then route = STATE_ROUTE end
  if not route then
    return nil,
      refuse(404, "unknown_route", ("%s has no route %s %s"):format(declared.name, method, path))
  end
  local headers = url.parse_headers(arrival.head)
  local body, problem = decode_body(arrival.body, headers)
  if problem then return nil, refuse(400, "bad_json", "the body is not valid JSON: " .. problem) end
  return route,
    {
      method = method,
      target = "/" .. url.escape(declared.name) .. arrival.target,
      path = values,
      query = url.parse_query(query),
      headers = headers,
      body = body,
      text = arrival.body,
    }
end

---@generic T, U
---@param work fun(...): T, U
---@param ... any
---@return T, U
local function in_transaction(work, ...)
  entry.transactions.write()
  local first, second = work(...)
  entry.transactions.commit()
  return first, second
end

---@param route saga.Route
---@param request table
---@return EncodedReply
local function read(route, request)
  entry.transactions.read()
  local reply = run_handler(route, request)
  if entry.transactions.has_written() then error("a GET handler cannot write", 0) end
  entry.transactions.abort()
  return reply
end

---@param arrival Arrival
---@return EncodedReply
local function respond(arrival)
  local route, request = parse(arrival)
  if not route then return request end
  if arrival.method == "GET" then return read(route, request) end
  local delay = declared.deferred[route.name]
  if not delay then return (in_transaction(write, route, request, arrival.target)) end
  local job = {
    route = route.name,
    key = request.headers["idempotency-key"],
    callback = request.headers["saga-callback"],
    due_at = environment.now() + delay,
  }
  in_transaction(store_job, options.merge(arrival, job))
  return { status = 202, body = "{}" }
end

---@param method string
---@param target string
---@param head string
---@param body string
---@return string body
---@return integer status
---@return string? has_work
function entry.handle(method, target, head, body)
  has_new_job = false
  local reply = respond { method = method, target = target, head = head, body = body }
  return reply.body, reply.status, has_new_job and "yes" or nil
end

---@param job Job
---@param why string
local function report_loss(job, why)
  local what = job.method == "webhook" and "a webhook" or ("the work for '%s'"):format(job.route)
  entry.log("WARN", ("participant %s: %s is dropped, %s"):format(declared.name, what, why))
end

---@param job Job
local function give_up(job) report_loss(job, ("after %d tries"):format(job.tries)) end

---@param job Job
---@return EncodedReply
local function reply_to(job)
  if job.method ~= "work" then
    local route, request = parse(job)
    return route and write(route, request, job.target) or request
  end
  local handler = declared.jobs[job.route] or error(("there is no job '%s'"):format(job.route), 0)
  return run_handler(
    { handler = handler },
    { body = json.decode(job.body), headers = {}, caller = job.target }
  )
end

---@param job Job
local function run_job(job)
  local reply = reply_to(job)
  if barrier.is_passing(reply.status) then return end -- its next try is set
  if job.callback then return jobs.answer(db, job, reply) end
  if reply.status >= 400 then report_loss(job, "for it was refused: " .. reply.body) end
  jobs.forget(db, job.id)
end

---Runs one deferred job, if one is due.
---@return integer? delay until this should be called again
---@return integer? job with a callback or webhook to send
---@return string? url
---@return string? body
---@return string? headers
function entry.work()
  local job, delay = in_transaction(jobs.take, db, environment.now(), give_up)
  if job and not job.answer then in_transaction(run_job, job) end
  if job and job.method == "webhook" then
    return delay, job.id, job.callback, outgoing.prepare(declared, job)
  end
  if job and job.answer then return delay, job.id, job.callback, job.answer end
  return delay
end

---@param job string
---@param callback string
---@param status string
function entry.note_answer(job, callback, status)
  in_transaction(jobs.note_answer, db, job, callback, math.tointeger(status))
end

---While serving, the result is the reply: a 500, of which nothing is stored.
---@param value any
---@param thread thread
---@return string
function entry.explain(value, thread)
  if not serving then return source.report(value, thread) end
  entry.transactions.abort()
  local report = source.report(value, thread, handler_start)
  entry.log("ERROR", ("participant %s: %s"):format(declared.name, report))
  return refuse(500, "lua_error", report:match "^[^\n]*").body
end

return entry
