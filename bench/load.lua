-- For wrk: posts a payment with a fresh business key, and counts wrong answers.
-- PAUSE_MS slows each connection down, and RANDOM_KEYS makes the keys UUIDs.
-- Arguments: a prefix for keys, "true" to ask for a failure, and text that every answer must have.

local BODY = '{"id":"%s","fail":%s,"customer":"c-20417","amount":4250,"currency":"EUR",'
  .. '"lines":[{"sku":"TEA-0042","count":2},{"sku":"CUP-0007","count":1}],"email":"a@example.com"}'

local worker, prefix, fail, expected
local sent = 0
wrong = 0

local PAUSE_MS, RANDOM_KEYS = tonumber(os.getenv "PAUSE_MS"), os.getenv "RANDOM_KEYS"
delay = PAUSE_MS and function() return PAUSE_MS end

---@return string
local function random_uuid()
  return (("xx-x-x-x-xxx"):gsub("x", function() return ("%04x"):format(math.random(0, 0xffff)) end))
end

---@param thread userdata
function setup(thread) worker = thread end

---@param arguments string[]
function init(arguments)
  prefix, fail, expected = arguments[1], arguments[2], arguments[3]
  math.randomseed(tonumber(prefix:sub(-9)) or 1)
end

---@return string
function request()
  sent = sent + 1
  local key = RANDOM_KEYS and random_uuid() or ("%s-%09d"):format(prefix, sent)
  local headers = { ["Content-Type"] = "application/json", ["Idempotency-Key"] = key }
  return wrk.format("POST", nil, headers, BODY:format(key, fail))
end

---@param status integer
---@param _ table
---@param body string
function response(status, _, body)
  if status > 202 or not body:find(expected, 1, true) then wrong = wrong + 1 end
end

---@param summary table
---@param latency userdata
function done(summary, latency)
  local errors = summary.errors
  local failures = worker:get "wrong" + errors.connect + errors.read + errors.write + errors.timeout
  local rate = summary.requests / summary.duration * 1e6
  local median, slow = latency:percentile(50) / 1e3, latency:percentile(99) / 1e3
  print(("RESULT %d %.0f %.2f %.2f"):format(failures, rate, median, slow))
end
