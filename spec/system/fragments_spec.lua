-- Every other piece of Lua in the manual, put into a project and run. The manual's "..." is filled in.

local http = require "spec.support.http"
local json = require "skald.json"
local manual = require "spec.support.manual"
local process = require "spec.support.process"

local INPUT = '{"order_id":"A","account":"a","amount":5,"lines":[{"sku":"s","count":1}]}'
local REPLY = { id = 1, txn = "t", success = true, status = "refunded" }
local OPENING = [[local saga = require "saga"
local channel, bank, audit = saga.service "channel", saga.service "bank", saga.service "audit"
local warehouse, shop, acme = saga.service "warehouse", saga.service "shop", saga.service "acme"
local charge, order = { txn = "t" }, saga.step "order" { action = function() return bank:post "/orders" end }
]]

-- Where a fragment goes, and how its run ends. Without a status, the project is only checked.
local AS_NODES = { 'return saga "x" { order, @ }', "completed" }
local AS_ACTION =
  { 'return saga "x" { saga.step "s" { action = function(ctx) @ end } }', "completed" }
local AS_SAGA = { "@", "completed" }
local AS_OPTIONS = { 'return saga "x" { order, @ }' }
local AS_CONF = { "", file = "skald.conf" }
local WHOLE = "see manual_spec.lua"

local FRAGMENTS = {
  ["README.md"] = { WHOLE },
  ["docs/calls.md"] = {
    {
      'saga.service "bank"; return saga "x" { saga.step "s" { action = function(ctx) @ end } }',
      "completed",
    },
    { '@ return saga "x" { saga.step "s" { action = function() bank:get "/" end } }', "completed" },
    AS_ACTION,
  },
  ["docs/drill.md"] = { { "", file = "drills/x.lua", drills = true } },
  ["docs/flows.md"] = {
    AS_NODES,
    AS_NODES,
    AS_NODES,
    AS_NODES,
    AS_OPTIONS,
    { 'return saga "x" { saga.step "weigh" { ... }, @ }', "completed" },
    AS_SAGA,
  },
  ["docs/hooks.md"] = { WHOLE, AS_CONF },
  ["docs/operating.md"] = { AS_CONF },
  ["docs/participants.md"] = { WHOLE },
  ["docs/providers.md"] = {
    {
      '@ return saga "x" { saga.step "s" { action = function() wechat:get "/" end } }',
      "completed",
    },
    AS_CONF,
    {
      'saga.service "stripe"; return saga "x" { saga.step "s" { action = function(ctx) @ end } }',
      "completed",
    },
    {
      'return saga "x" { saga.step "s" { action = function() return charge end, @ }, saga.step "no" { action = function() saga.reject "no" end } }',
      "compensated",
    },
  },
  ["docs/repl.md"] = { { "", typed = true }, WHOLE },
  ["docs/sagas.md"] = {
    AS_SAGA,
    AS_NODES,
    { 'return saga "x" { saga.step "s" { action = print, @ } }' },
    AS_OPTIONS,
    AS_OPTIONS,
  },
  ["docs/seata.md"] = { { "", file = "lib/seata/m.lua", machine = true } },
  ["docs/settings.md"] = { WHOLE },
  ["docs/slips.md"] = { WHOLE },
  ["docs/steering.md"] = { WHOLE },
  ["docs/testing.md"] = { WHOLE },
  ["docs/verify.md"] = {
    AS_OPTIONS,
    AS_OPTIONS,
    { 'saga.service "rates"; return saga "x" { order, @ }' },
  },
  ["docs/watching.md"] = { AS_ACTION, AS_CONF },
}

local function fill_in(text)
  return (
    text
      :gsub('(step "%w+") { %.%.%. }', "%1 { action = function() return {} end }")
      :gsub("input = { %.%.%. }, +%-%- optional", "--")
      :gsub("= { %.%.%. }", "= {}")
      :gsub("= %.%.%.", "= function() end")
      :gsub("function%(ctx%) %.%.%. end", 'function() return "v" end')
      :gsub("\n  %.%.%.\n", "\n order,\n")
  )
end

local function project_with(fragment, place)
  local mock, key = http.mock(), process.run("openssl", { "genrsa", "1024" }).out
  mock:on("*", { 200, REPLY })
  local conf = ("local secrets = { mchid = 'm', serial_no = 's', private_key = %q }; services = {}\n"):format(
    key
  ) .. (
    'for name in ("channel bank audit warehouse shop acme wechat stripe rates"):gmatch "%%S+" do '
    .. "services[name] = { url = %q, secrets = secrets } end"
  ):format(mock.url)
  local script = place.file and "" or place[1]:gsub("@", function() return fragment end)
  local folder = process.folder {
    ["skald.conf"] = conf,
    ["shipping.lua"] = 'local saga = require "saga"; return saga "shipping" { saga.sleep "s" { duration = "1ms" } }',
  }
  folder:write(place.file or "x.lua", place.file and fragment or OPENING .. fill_in(script))
  return folder, mock
end

local function command_for(folder, mock, fragment, place)
  if place.machine then
    folder:write(
      "m.json",
      json.encode {
        Name = "m",
        StartState = "Greet",
        States = { Greet = { Type = "ScriptTask", ScriptType = "groovy", ScriptContent = "x" } },
      }
    )
    return { "verify", "m.json" }
  elseif place.drills then
    mock:on(
      "/accounts/drill",
      function() return { 200, { balance = 100000 - #mock:calls_to "/charge" } } end
    )
    folder:write(
      "x.lua",
      OPENING
        .. 'return saga "x" { saga.step "charge" { timeout = "300ms", action = function() bank:post "/charge" end } }'
    )
    return { "drill", "x.lua", "--scenario=lost reply", "--runs=1" }
  elseif place.typed then
    folder:write(
      "x.lua",
      OPENING
        .. 'return saga "x" { saga.step "s" { pivot = true, action = print }, saga.step "t" { action = function() saga.reject "no" end } }'
    )
    return { "repl", ".", stdin = 'run("x", {}, { key = "A-17" })\n' .. fragment }
  end
  return place[2] and { "run", "x.lua", "--input", INPUT } or { "check", "." }
end

describe("the manual", function()
  after_each(process.clean_up)

  for _, page in ipairs(manual.pages()) do
    for number, fragment in ipairs(manual.blocks(page, "lua")) do
      local place = (FRAGMENTS[page] or {})[number]
      if place ~= WHOLE then
        it(("has Lua that works, in block %d of %s"):format(number, page), function()
          local folder, mock = project_with(fragment, assert(place, "say here where it goes"))
          local ran = folder:skald(command_for(folder, mock, fragment, place))
          assert.equal(place[2] == "compensated" and 1 or 0, ran.status, ran.out .. ran.err)
          assert.not_matches("bug", ran.out)
        end)
      end
    end
  end

  it("has no link that leads nowhere", function()
    for _, page in ipairs(manual.pages()) do
      for file, anchor in manual.read(page):gmatch "%]%(([%w/.]*%.md)#?([^)]*)%)" do
        local found = anchor == ""
        for heading in manual.read((page:match "^.*/" or "") .. file):gmatch "\n#+ ([^\n]*)" do
          found = found or heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-") == anchor
        end
        assert(found, ("%s: %s#%s"):format(page, file, anchor))
      end
    end
  end)
end)
