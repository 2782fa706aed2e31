-- What Skald itself parses. `try` takes any bytes, and raises an error if they break a rule. `inputs` start the
-- fuzzer off, and hold whatever it has found; spec/script/fuzz_spec.lua runs them.

local expression = require "saga.seata.expression"
local json = require "skald.json"
local text = require "skald.text"
local url = require "skald.url"
local world = require "spec.support.world"

local targets = {}

local function is_same(a, b)
  if json.type(a) ~= json.type(b) then return false end
  if type(a) ~= "table" then
    return a == b or type(a) == "userdata" and tostring(a) == tostring(b)
  end
  for key in pairs(a) do
    if not is_same(a[key], b[key]) then return false end
  end
  for key in pairs(b) do
    if a[key] == nil then return false end
  end
  return true
end

targets.durations = {
  inputs = {
    "250ms",
    "1\0.5bh",
    "2027-01-02\0",
    "1.5h",
    "30",
    "2027-01-02",
    "2027-01-02T08:00:00.250+01:00",
  },
  try = function(bytes)
    local duration = text.duration(bytes)
    assert(not duration or duration >= 0 and text.duration(duration .. "ms") == duration)
    assert(not duration or bytes:find "^[%d.]+[mshd]*$", "it takes what is no duration")
    assert(not text.time(bytes) or not bytes:find "%z", "it takes what is no time")
  end,
}

targets.json = {
  inputs = {
    '{"a":[1,-0.5e3,true,null,{}],"b":"\\u00e9\\ud83d\\ude00\\n"}',
    "3E-00",
    "[9223372036854775808,1e400,0.1234567890123456789]",
  },
  try = function(bytes)
    local value, problem = json.decode(bytes)
    if problem then return end
    local written = json.encode(value)
    local again = json.decode(written)
    assert(is_same(value, again) and json.encode(again) == written, written)
    assert(is_same(value, (json.decode(text.printable_json(written)))), written)
  end,
}

local ROOT =
  '{"a":7,"f":19.99,"s":"it","no":false,"z":null,"big":1e400,"m":{"k":"v"},"l":[{"n":1},{}]}'

targets.seata = {
  inputs = {
    "[a] + 1 > 2 && !([s] == 'it') ? [m].k : [l][0].n",
    "#root[l].size() % 2 / [f] * -3L",
    "[z]?.x ?: {1,2}",
    "[s].equals('x') or [s].length() ne 2",
  },
  try = function(bytes)
    if not utf8.len(bytes) then return end -- it comes out of JSON
    local ran, problem = pcall(function() expression.compile(bytes)((json.decode(ROOT))) end)
    assert(ran or type(problem) == "table" and problem.fault, problem)
  end,
}

local SAGA = [[return saga "test" { simple "a", saga.wait "w" {} }]]
local deferred, uses = nil, 0

-- A world with one run, which waits for a callback. It is renewed now and then.
local function some_world()
  uses = uses + 1
  if uses % 200 ~= 1 then return deferred end
  if deferred then deferred.sim:close() end
  deferred = world.new(SAGA, { engine = { measures = true, redact = "card" } })
  deferred:on("/a", 202)
  deferred.id = deferred:start({}, "key").id
  deferred.callback = deferred:await_call("/a").callback
  return deferred
end

local function ask(w, method, target, body)
  local request = w:send(method, target, body)
  for _ = 1, 1000 do
    if request.status or not w:step(w:now() + 3600000) then break end
  end
  assert(request.status, "there is no reply")
  assert(
    request.status < 500 or request.reply:find "draining" or request.reply:find "no_reply",
    request.reply
  )
  assert(target:find "^/metrics" or json.decode(request.reply), request.reply)
  return request.status, json.decode(request.reply)
end

-- "METHOD TARGET BODY", with @ for the run's id.
targets.routes = {
  inputs = {
    "GET /v1/runs?saga=test&status=waiting&label=a%3Db&since=2027-01-01&after=@&limit=5 ",
    "GET /v1/runs/@/journal?after=1&wait=1ms ",
    'POST /v1/sagas/test/runs/key/signals/w {"card":"4242 4242","note":"card=4242 4242"}',
    'POST /v1/runs/@/skip {"reason":"r","step":"a","data":[1]}',
    'POST /v1/sagas/test/runs?notify=api {"card":["a\\"bcdefg",{"x":1}]}',
    "GET /v1/dead-letters?after=@.a&kind=bug ",
    'POST /v1/dead-letters/replay {"filter":{"saga":"test"},"rate":5}',
    "POST /v1/prune?older_than=1d ",
    "POST /v1/services/api/pause {}",
    "GET /v1/sagas/test/versions ",
    "GET /v1/overview ",
  },
  try = function(bytes)
    local method, target, body = bytes:match "^(%u+) (/[^ %c]*) (.*)"
    if
      not method
      or target:find "^/v1/re[dl]"
      or target:find "^/v1/faults"
      or target:find "^/v1/server"
    then
      return
    end -- they are the process's own
    local w = some_world()
    ask(w, method, target:gsub("@", w.id), body)
  end,
}

-- Each pair of bytes changes one character of a real token.
targets.callbacks = {
  inputs = { "z\0", "\0a", "\40.\45%", "\100f\101\0" },
  try = function(bytes)
    local w = some_world()
    local real = w.callback:match "[^/]*$"
    local token = real
    for at, character in bytes:gmatch "(.)(.)" do
      token = token:sub(1, at:byte())
        .. (character == " " and "" or character)
        .. token:sub(at:byte() + 2)
    end
    local status = ask(w, "POST", "/v1/callbacks/" .. url.escape(token), '{"ok":true}')
    assert(status == 404 or token:lower() == real, "a forged token is taken: " .. token)
  end,
}

return targets
