-- Hooks on a real server, and the deposit example with its provider.

local crypto = require "skald.crypto"
local http = require "spec.support.http"
local json = require "skald.json"
local process = require "spec.support.process"
local project = require "spec.support.project"

local SAGAS = process.ROOT .. "/sagas"

local function hook(reply)
  return ([[local saga = require "saga"
    return saga.hook "psp" { service = "api", handle = function(request)
      if request.headers["X-Key"] ~= request.secrets.hook_key then saga.reject("forged", "wanted " .. request.secrets.hook_key) end
      if request.body == "bug" then error(request.secrets.hook_key) end
      return { run = request.query.run, signal = request.query.run and "paid", reply = %s }
    end }]]):format(reply)
end

describe("a server's hooks", function()
  after_each(process.clean_up)

  local function serving(words)
    local p = project.new(
      [[return saga "test" { step "a" { action = function(ctx) api:post("/a", { ctx:hook_url "psp", ctx.callback_url }) end }, saga.wait "paid" {} }]],
      "services = { api = { url = URL, secrets = { hook_key = file 'key' } } }"
    )
    p.folder:write("sagas/key", "first-key")
    p.folder:write("sagas/hooks/psp.lua", hook 'saga.reply(200, request.body, "text/xml")')
    p:serve(words)
    function p.post(key, body, query, port)
      return http.request(
        port or p.server.port,
        "POST",
        "/hooks/psp" .. (query or ""),
        body or "",
        { ["x-key"] = key, Host = "shop.example" }
      )
    end
    return p
  end

  it("need no token, get the bytes as they came, and tell an outsider nothing", function()
    local p = serving { env = { SKALD_TOKEN = "token" } }
    local reply = p.post("first-key", "\xff\0 raw\r\n")
    assert.same(
      { 200, "\xff\0 raw\r\n", "text/xml" },
      { reply.status, reply.body, reply.headers["content-type"] }
    )
    local forged = p.post "wrong"
    assert.same({ 400, "forged" }, { forged.status, forged.json.code })
    p.server:await_output "WARN +hook 'psp': a request is refused: wanted %*+"
    local bug = p.post("first-key", "bug")
    assert.equal(500, bug.status)
    assert.is_nil(
      (forged.body .. bug.body .. p.server.err):find "first%-key" or bug.body:find "psp.lua"
    )
    local bearer = { Authorization = "Bearer token" }
    assert.equal(404, http.request(p.server.port, "PUT", "/v1/hooks/psp", "{}", bearer).status)
    assert.equal(404, http.request(p.server.port, "POST", "/hooks/../v1/sagas/test/runs").status)
  end)

  it("can have an address of their own, which serves nothing else", function()
    local p = serving { "--hooks-listen", "127.0.0.1:0" }
    local port = tonumber(p.server.err:match "callbacks at http://127.0.0.1:(%d+)")
    local id, base = p:start().json.id, "http://127.0.0.1:" .. port
    local given = p.mock:await_call("/a").json
    assert.same(
      { base .. "/hooks/psp", 1 },
      { given[1], (given[2]:find(base .. "/v1/callbacks/", 1, true)) }
    )
    assert.equal(200, p.post("first-key", "", "?run=" .. id, port).status)
    assert.equal("completed", p:settle(id).status)
    for _, target in ipairs { "/v1/runs", "/v1/runs/" .. id, "/" } do
      assert.equal(404, http.get(port, target).status)
    end
  end)

  it("reload, with their secrets, and one that is broken goes on as it was", function()
    local p = serving()
    p.folder:write("sagas/hooks/psp.lua", hook '"second"')
    process.await(function() return p.post("first-key").body == "second" end)
    p.folder:write("sagas/hooks/psp.lua", "return {")
    p.server:await_output "not reloaded: sagas/hooks/psp.lua:1"
    assert.equal(422, http.request(p.server.port, "POST", "/v1/reload").status)
    p.folder:write("sagas/key", "second-key")
    process.await(function() return p.post("second-key").body == "second" end)
    p.folder:remove "sagas/hooks/psp.lua"
    process.await(function() return p.post("second-key").status == 404 end)
  end)

  it("are checked, with the folder", function()
    local folder = process.folder {
      ["a.lua"] = 'local saga = require "saga"; return saga "refund" { saga.sleep "s" { duration = 1 } }',
      ["skald.conf"] = 'services = { api = "http://127.0.0.1:1" }',
      ["hooks/h.lua"] = 'return require("saga").hook "h" { service = "apy", starts = { "refnud" },\nhandle = function() return undefined end }',
    }
    local checked = folder:skald { "check", "." }
    assert.equal(1, checked.status)
    assert.matches(
      "hooks/h.lua:2: .*undefined.*did you mean 'refund'.*did you mean 'api'",
      checked.out
    )
  end)
end)

describe("the deposit example", function()
  after_each(process.clean_up)

  local SECRETS =
    { CLIENT = "test-client-secret", SIGNING = "test-signing-key", WEBHOOK = "test-webhook-secret" }

  -- With its provider apart, and its secrets in the environment, as in production.
  local function shop()
    local folder, port = process.folder(), http.free_port()
    process.run("cp", { "-r", SAGAS, folder.path })
    local hosted = folder:listen { "participants", "sagas/participants" }
    folder:write(
      "sagas/skald.conf",
      ([[services = { ledger = "%s/ledger", acme = { url = "%s/acme",
      oauth = { token_url = "/oauth/token", client_id = "shop", client_secret = env "CLIENT" },
      secrets = { signing_key = env "SIGNING", webhook_secret = env "WEBHOOK" } } }]]):format(
        hosted.url,
        hosted.url
      )
    )
    return folder,
      port,
      function()
        return folder:listen { "serve", "sagas", "--listen", "127.0.0.1:" .. port, env = SECRETS }
      end
  end

  local function books(folder)
    local function sum(name, query)
      return tonumber(folder:sql("skald.db-participants/" .. name .. ".db", query))
    end
    return {
      100000500 - sum("acme", "select sum(balance) from account"),
      sum("ledger", "select sum(balance) from merchant"),
    }
  end

  local function deposit(port, number, customer, merchant)
    local input =
      { order_id = "o" .. number, customer = customer, merchant = merchant, amount = 1000 + number }
    return http.request(
      port,
      "POST",
      "/v1/sagas/deposit/runs",
      input,
      { ["Idempotency-Key"] = input.order_id }
    ).json.id
  end

  it("balances its books through SIGKILLs, and keeps no secret", function()
    math.randomseed(7)
    local folder, port, serve = shop()
    local ids, cents, said = {}, 0, {}
    for _ = 1, 8 do
      local server = serve()
      for _ = 1, 12 do
        local number = #ids + 1
        local customer, merchant =
          number % 5 == 0 and "bob" or "alice", number % 3 == 0 and "nobody" or "bookshop"
        ids[number] = deposit(port, number, customer, merchant)
        cents = cents + (customer == "alice" and merchant == "bookshop" and 1000 + number or 0)
        process.sleep(math.random(0, 20))
      end
      said[#said + 1] = server:stop("sigkill").err
    end
    local server = serve()
    for number, id in ipairs(ids) do
      local run = http.get(port, "/v1/runs/" .. id .. "?wait=80s")
      assert.equal(
        (number % 5 == 0 or number % 3 == 0) and "compensated" or "completed",
        run.json.status
      )
      said[#said + 1] = run.body .. http.get(port, "/v1/runs/" .. id .. "/journal").body
    end
    assert.same({ cents, cents }, books(folder))
    said[#said + 1] = folder:skald { "services", "--json" }.out
      .. folder:read "skald.db"
      .. folder:read "skald.db-wal"
      .. server.err
    said = table.concat(said)
    for _, secret in pairs(SECRETS) do
      assert.is_nil(said:find(secret, 1, true))
    end
    assert.is_nil(said:find "Bearer" or said:find "v1=%x")
  end)

  it("is not changed by a forged webhook, or by an old one that is sent again", function()
    local folder, port, serve = shop()
    serve()
    local id = deposit(port, 1, "bob", "bookshop")
    assert.equal("compensated", http.get(port, "/v1/runs/" .. id .. "?wait=30s").json.status)
    local before = http.get(port, "/v1/runs/" .. id .. "/journal").body
    local body = json.encode { id = "evt", status = "paid", reference = id, txn = "txn-1" }
    local function post(key, time, sent)
      local signature = key
        and ("t=%d,v1=%s"):format(time, crypto.hex(crypto.hmac(key, time .. "." .. body)))
      return http.request(
        port,
        "POST",
        "/hooks/acme",
        sent or body,
        { ["Acme-Signature"] = signature }
      )
    end
    for _, reply in ipairs {
      post(),
      post("guess", os.time()),
      post(SECRETS.WEBHOOK, os.time(), body .. " "),
      post(SECRETS.WEBHOOK, os.time() - 3600),
    } do
      assert.equal(400, reply.status)
    end
    assert.equal(before, http.get(port, "/v1/runs/" .. id .. "/journal").body)
    assert.same({ 0, 0 }, books(folder))
    assert.equal("success", post(SECRETS.WEBHOOK, os.time()).body)
  end)

  it("refunds a payment that reaches the provider after its rollback", function()
    local t = require("saga.test").open(SAGAS .. "/deposit.lua")
    local opening = t:state "acme"
    t:inject { fault = "late", step = "pay", call = 1, lasting = true }
    t:assert_status(
      t:run { order_id = "o", customer = "alice", merchant = "bookshop", amount = 5 },
      "compensated"
    )
    t:heal()
    t:assert_called "acme POST /refunds"
    assert.same(opening, t:state "acme")
    assert.equal(400, (t:webhook("acme", { status = "paid" })))
  end)

  it("passes the drill of a payment that arrives late, and fails it without its refund", function()
    local folder = process.folder()
    process.run("cp", { "-r", SAGAS, folder.path })
    local function drill()
      return folder:json({ "drill", "sagas/deposit.lua", "--scenario=late", "--runs=2" }).scenarios[1]
    end
    folder:write(
      "sagas/late_refund.lua",
      (folder:read("sagas/late_refund.lua"):gsub('"5s"', '"200ms"'))
    )
    assert.equal("pass", drill().verdict)
    folder:write(
      "sagas/hooks/acme.lua",
      (folder:read("sagas/hooks/acme.lua"):gsub("late = event", "late = false and event"))
    )
    assert.equal("fail", drill().verdict)
  end)

  it(
    "is found wrong by verify if it drops a late payment, never refunds, or refuses genuine webhooks",
    function()
      for _, case in ipairs {
        { "hooks/acme.lua", 'late = event.status == "paid"', "late = false", "compensated" },
        {
          "deposit.lua",
          'return provider.refund(acme, payment.txn, "1m")',
          "return",
          "compensated",
        },
        { "hooks/acme.lua", "webhook_secret", "signing_key", "refused_webhook" },
      } do
        local folder = process.folder()
        process.run("cp", { "-r", SAGAS, folder.path })
        folder:write(
          "sagas/" .. case[1],
          (folder:read("sagas/" .. case[1]):gsub(case[2]:gsub("%p", "%%%0"), case[3]))
        )
        local report, status = folder:json {
          "verify",
          "sagas/deposit.lua",
          process.IS_SANITIZED and "--time=30s" or "--time=8s", -- single faults are enough
          "--random=0",
        }
        assert.same({ 1, case[4] }, { status, report.findings[1].check })
      end
    end
  )
end)
