-- A bare HTTP client and a mock participant on loopback, which show exactly what is on the wire.

local json = require "skald.json"
local process = require "spec.support.process"
local url = require "skald.url"
local uv = require "luv"

local http = {}

-- Takes a whole message off the front of `bytes`, if there is one.
local function parse(bytes)
  local head_end = bytes:find("\r\n\r\n", 1, true)
  if not head_end then return nil end
  local message = { line = bytes:match "^[^\r]*", head = bytes:sub(1, head_end) }
  message.headers = url.parse_headers(message.head)
  local ends = head_end + 3 + tonumber(message.headers["content-length"] or 0)
  if #bytes < ends then return nil end
  message.body = bytes:sub(head_end + 4, ends)
  message.json = json.decode(message.body)
  return message, bytes:sub(ends + 1)
end

local function format(first_line, headers, body)
  local lines = { first_line }
  for name, value in pairs(headers) do
    lines[#lines + 1] = name .. ": " .. value
  end
  if not headers["Content-Length"] then lines[#lines + 1] = "Content-Length: " .. #body end
  return table.concat(lines, "\r\n") .. "\r\n\r\n" .. body
end

local function close(socket)
  if not socket:is_closing() then socket:close() end
end

local function as_text(body) return type(body) == "table" and json.encode(body) or body or "" end

-- Returns at once, with a table that gets `done`, and the reply's fields if there is one.
function http.send(port, method, target, body, headers)
  local result, socket, received = {}, uv.new_tcp(), ""
  local all = { Host = "127.0.0.1:" .. port }
  for name, value in pairs(headers or {}) do
    all[name] = value
  end
  local function finish(reply)
    for name, value in pairs(reply or {}) do
      result[name] = value
    end
    result.done, result.status = true, reply and tonumber(reply.line:match " (%d+)")
    close(socket)
  end
  socket:connect("127.0.0.1", port, function(problem)
    if problem then return finish() end
    socket:write(format(("%s %s HTTP/1.1"):format(method, target), all, as_text(body)))
    socket:read_start(function(_, bytes)
      received = received .. (bytes or "")
      local reply = parse(received)
      if reply or not bytes then finish(reply) end
    end)
  end)
  return result
end

function http.finish(result)
  process.await(function() return result.done end, "a reply")
  return result
end

function http.request(...) return http.finish(http.send(...)) end

function http.get(port, target, headers) return http.request(port, "GET", target, nil, headers) end

local Mock = {}
Mock.__index = Mock

-- Answers for a path, in turn; the last repeats. One is a status, { status, body, headers },
-- { raw = bytes }, "close", "hold" (until `release`), or a function of the request.
function Mock:on(path, ...) self.scripts[path] = { ... } end

function Mock:calls_to(path)
  local found = {}
  for _, request in ipairs(self.requests) do
    if request.path == path then found[#found + 1] = request end
  end
  return found
end

function Mock:await_call(path, count)
  return process.await(function() return self:calls_to(path)[count or 1] end, "a call to " .. path)
end

function Mock:trail()
  local names = {}
  for i, request in ipairs(self.requests) do
    names[i] = request.path:sub(2)
  end
  return table.concat(names, " ")
end

local function reply_with(socket, answer)
  if type(answer) == "number" then answer = { answer } end
  if answer == "hold" or socket:is_closing() then return end
  if answer == "close" then return close(socket) end
  if answer.raw then
    return socket:write(answer.raw, function() close(socket) end)
  end
  local headers = answer[3] or { ["Content-Type"] = "application/json" }
  socket:write(format(("HTTP/1.1 %d X"):format(answer[1]), headers, as_text(answer[2] or {})))
end

local function on_request(self, socket, request)
  request.method, request.target = request.line:match "^(%S+) (%S+)"
  request.path, request.key = request.target:match "^[^?]*", request.headers["idempotency-key"]
  request.release = function(answer) reply_with(socket, answer or 200) end
  self.requests[#self.requests + 1] = request
  local script = self.scripts[request.path] or self.scripts["*"] or { 200 }
  local answer = script[2] ~= nil and table.remove(script, 1) or script[1]
  reply_with(socket, type(answer) == "function" and answer(request) or answer)
end

function http.mock()
  local self =
    setmetatable({ requests = {}, scripts = {}, sockets = {}, listener = uv.new_tcp() }, Mock)
  assert(self.listener:bind("127.0.0.1", 0))
  self.port = self.listener:getsockname().port
  self.url = "http://127.0.0.1:" .. self.port
  self.listener:listen(1024, function()
    local socket, received = uv.new_tcp(), ""
    self.listener:accept(socket)
    self.sockets[#self.sockets + 1] = socket
    socket:read_start(function(_, bytes)
      if not bytes then return close(socket) end
      received = received .. bytes
      local request, rest = parse(received)
      if not request then return end
      received = rest
      on_request(self, socket, request)
    end)
  end)
  process.defer(function() self:close() end)
  return self
end

function Mock:stop_listening() close(self.listener) end

function Mock:close()
  self:stop_listening()
  for _, socket in ipairs(self.sockets) do
    close(socket)
  end
end

-- A port that was free a moment ago.
function http.free_port()
  local mock = http.mock()
  mock:close()
  uv.run "nowait"
  return mock.port
end

return http
