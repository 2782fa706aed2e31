-- The examples in sagas/, with their own participants. payment_spec.lua has the payment's books.

local http = require "spec.support.http"
local json = require "skald.json"
local options = require "skald.options"
local process = require "spec.support.process"
local test = require "saga.test"

local SAGAS = process.ROOT .. "/sagas"

describe("the example", function()
  local folder
  before_each(function() folder = process.folder() end)
  after_each(process.clean_up)

  local function input_of(name, changes)
    local file <close> = assert(io.open(("%s/inputs/%s.json"):format(SAGAS, name)))
    return json.encode(options.merge(json.decode(file:read "a"), changes))
  end

  local function run(name, changes, ...)
    return (
      folder:json {
        "run",
        ("%s/%s.lua"):format(SAGAS, name),
        "--input",
        input_of(name, changes),
        ...,
      }
    )
  end

  local function sql(name, query)
    return folder:sql("skald.db-participants/" .. name .. ".db", query)
  end

  local function wallet()
    return sql("wallet", "select balance, frozen from wallet where owner = 'alice'")
  end

  it("ticket sells a seat once, and gives back what it held when either half fails", function()
    assert.equal("insufficient_funds", run("ticket", { customer = "bob" }).failure.code)
    assert.equal("completed", run("ticket").status)
    assert.equal("seat_taken", run("ticket").failure.code)
    assert.same(
      { "45500|0", "F12" },
      { wallet(), sql("seats", "select seat from booking where status <> 'cancelled'") }
    )
  end)

  it("outbox starts one run for each row, though the relay loses its marks", function()
    local server = folder:listen { "serve", SAGAS }
    folder:sql("app.db", ".read " .. SAGAS .. "/outbox/schema.sql")
    local rows =
      [[insert into outbox (saga, key, input) values ('payment', 'a "b" 订', '%s'), ('payment', 'bad', '{}')]]
    folder:sql("app.db", rows:format(input_of "payment"))
    local function relay(address)
      local words = { "app.db", address, cwd = folder.path, env = { no_proxy = "*" } }
      return process.run(SAGAS .. "/outbox/relay.sh", words).status
    end
    assert.not_equal(0, relay("http://127.0.0.1:" .. http.free_port()))
    assert.equal(0, relay(server.url))
    folder:sql("app.db", "update outbox set run = null")
    assert.equal(0, relay(server.url))
    local runs = http.get(server.port, "/v1/runs").json.runs
    assert.same({ 1, 'a "b" 订' }, { #runs, runs[1].key })
    assert.equal(
      runs[1].id .. "|\n|bad_input",
      folder:sql("app.db", "select run, refusal ->> 'code' from outbox")
    )
  end)

  it("purchase learns later that the goods are short, and pays nothing", function()
    assert.equal("out_of_stock", run("purchase").failure.code)
    assert.equal("50000|0", wallet())
    assert.same({ remaining = 0 }, run("purchase", { count = 1 }).output)
    assert.equal("45000|0", wallet())
  end)

  it("purchase picks once, though the engine and the warehouse are killed after the 202", function()
    local server = folder:listen { "serve", SAGAS }
    local path = "/v1/runs/"
      .. http.request(
        server.port,
        "POST",
        "/v1/sagas/purchase/runs",
        input_of("purchase", { sku = "tea" })
      ).json.id
    process.await(function() return http.get(server.port, path).json.status ~= "running" end)
    server:stop "sigkill"
    server = folder:listen { "serve", SAGAS, "--listen", "127.0.0.1:" .. server.port }
    assert.same({ remaining = 98 }, http.get(server.port, path .. "?wait=60s").json.output)
  end)

  it("upgrade changes the tier and takes the price", function()
    assert.same({ version = 2 }, run("upgrade").output)
    assert.equal("unknown_member", run("upgrade", { customer = "eve" }).failure.code)
    assert.equal("40100|0", wallet())
  end)

  it("payment finds a charge whose reply was lost, and does not charge again", function()
    local channel = http.mock()
    channel:on("/charges", "close", { 200, { { txn = "found" } } })
    assert.equal("found", run("payment", {}, "--service", "channel=" .. channel.url).output.txn)
    assert.same({ 2, "GET" }, { #channel.requests, channel.requests[2].method })
  end)

  it("payment leaves a failed refund to an operator, and undoes the rest meanwhile", function()
    local channel = http.mock()
    channel:on("/refunds", 500)
    local stuck = run("payment", { merchant = "nobody" }, "--service", "channel=" .. channel.url)
    assert.same({ "stuck", { "charge.card" } }, { stuck.status, stuck.owed })
    assert.equal(json.null, folder:json({ "dead-letters" }).dead_letters[1].redrive_at)
    assert.equal("cancelled", sql("orders", "select status from orders"))
  end)

  it("payment goes through the channel that it is given, and refunds through the same", function()
    for _, name in ipairs { "card", "app", "transfer" } do
      local changes = { channel = name, order_id = name }
      assert.equal(
        "compensated",
        run("payment", options.merge(changes, { merchant = "nobody" })).status
      )
      assert.equal("charge." .. name, run("payment", changes).steps[3].path)
    end
    assert.equal(
      "card|1\ncard|0\napp|1\napp|0\ntransfer|1\ntransfer|0",
      sql("channel", "select channel, refunded from charge")
    )
    assert.equal("unknown_channel", run("payment", { channel = "cash" }).failure.code)
  end)

  it(
    "trip falls back to a hostel and goes without a car, but never without a flight or a bed",
    function()
      local first, second = run("trip").output, run("trip").output
      assert.same(
        { "hotel", "car", "hostel" },
        { first.bed.kind, first.car.kind, second.bed.kind, second.car }
      )
      run "trip"
      local before = sql("travel", "select * from offer")
      assert.equal("book.stay.hostel", run("trip").failure.step)
      assert.equal("book.flight", run("trip", { city = "Atlantis" }).failure.step)
      assert.equal(before, sql("travel", "select * from offer"))
    end
  )

  it(
    "order ships its lines, or gives all back when a line, its child or the money fails",
    function()
      assert.same({ grams = 2700, tracking = "PT-1" }, run("order").output)
      local function books()
        return {
          sql("warehouse", "select * from stock"),
          sql("carrier", "select * from parcel"),
          wallet(),
        }
      end
      local before = books()
      assert.equal(
        "lines[2].reserve",
        run("order", { lines = { { sku = "tea", count = 1 }, { sku = "cup", count = 999 } } }).failure.step
      )
      assert.equal(
        "too_heavy",
        run("order", { lines = { { sku = "samovar", count = 3 } } }).failure.code
      )
      assert.equal("insufficient_funds", run("order", { customer = "bob" }).failure.code)
      assert.same(before, books())
      assert.equal("42600|0", wallet())
    end
  )

  it("order balances through SIGKILLs in its loop and its child", function()
    local lines, ids = {}, {}
    for i = 1, 40 do
      lines[i] = { sku = "tea", count = i % 2 + 1 }
    end
    math.randomseed(5)
    for round = 1, 10 do
      local server = folder:listen { "serve", SAGAS }
      for _, customer in ipairs { "alice", "bob" } do
        local input = input_of("order", { customer = customer, lines = lines, price = 1000 })
        ids[http.request(server.port, "POST", "/v1/sagas/order/runs", input).json.id] = customer
      end
      process.sleep(math.random(5 * round))
      server:stop "sigkill"
    end
    local server = folder:listen { "serve", SAGAS }
    process.await(
      function()
        return folder:sql(
          "skald.db",
          "select count(*) from runs where wake_at is not null or status not like 'comp%ed'"
        ) == "0"
      end
    )
    for id, customer in pairs(ids) do
      assert.equal(
        customer == "alice" and "completed" or "compensated",
        http.get(server.port, "/v1/runs/" .. id).json.status
      )
    end
    assert.same({ "99400", "10", "40000|0", "20", "0" }, {
      sql("warehouse", "select count from stock where sku = 'tea'"),
      sql("carrier", "select count(*) from parcel where picked_up"),
      wallet(),
      folder:sql("skald.db", "select count(*) from runs where saga = 'shipping'"),
      folder:sql("skald.db", "select count(*) from locks"),
    })
  end)

  describe("that is served", function()
    local port
    local function serve()
      local server = folder:listen { "serve", SAGAS }
      port = server.port
      return server
    end

    local function start(name, key, changes)
      return http.request(
        port,
        "POST",
        ("/v1/sagas/%s/runs"):format(name),
        input_of(name, changes),
        { ["Idempotency-Key"] = key }
      ).json.id
    end

    local function signal(name, key, which)
      local target = ("/v1/sagas/%s/runs/%s/signals/%s?wait=60s"):format(name, key, which)
      return http.request(port, "POST", target, { by = "ana" }).json
    end

    it("loan outlives its server, and is paid out or withdrawn", function()
      local server = serve()
      start("loan", "yes")
      start("loan", "no")
      server:stop "sigkill"
      serve()
      assert.same({ approved_by = "ana" }, signal("loan", "yes", "approved").output)
      assert.equal("declined", signal("loan", "no", "declined").failure.code)
      assert.same(
        { "9750000", "1" },
        { sql("bank", "select * from funds"), sql("bank", "select paid_out from loan") }
      )
    end)

    it(
      "message is delivered exactly if its transaction commits, with or without a signal",
      function()
        local signups =
          folder:listen({ "participants", SAGAS .. "/participants", "--db", "apart.db" })
        port = folder:listen({
          "serve",
          SAGAS,
          "--service",
          "signups=" .. signups.url .. "/signups",
        }).port
        local function commit(name)
          return http.request(
            signups.port,
            "POST",
            "/signups/members",
            { transaction = name, member = name }
          ).status
        end
        local function prepare(name, patience)
          return start("message", name, { transaction = name, member = name, ask_after = patience })
        end
        local function ending(id)
          return http.get(port, "/v1/runs/" .. id .. "?wait=60s").json.status
        end
        prepare("told", 600)
        commit "told"
        prepare("aborted", 600)
        assert.same({ "completed", "compensated" }, {
          signal("message", "told", "commit").status,
          signal("message", "aborted", "abort").status,
        })
        commit "silent"
        assert.same(
          { "completed", "compensated", 422 },
          { ending(prepare("silent", 0.05)), ending(prepare("lost", 0.05)), commit "lost" }
        )
        process.await(
          function()
            return sql("bonuses", "select * from bonus order by member") == "silent|100\ntold|100"
          end
        )
      end
    )
  end)

  it("message keeps asking a sender that is down, and delivers until it is taken", function()
    local t = test.open(SAGAS .. "/message.lua")
    t:stub(
      "signups",
      "POST /verdicts",
      function() return #t:calls "signups" < 5 and test.reply(500) or { verdict = "commit" } end
    )
    t:stub(
      "bonuses",
      "POST /points",
      function(call) return test.reply(({ 400, 500, 200 })[call.attempt]) end
    )
    local message = t:run(json.decode(input_of "message"))
    t:advance "1h"
    assert.same({ "completed", 5, 3 }, { message.status, #t:calls "signups", #t:calls "bonuses" })
  end)

  for way, stock in pairs { remote = "warehouse", request = "warehouse", message = "inventory" } do
    it("shop takes the product by " .. way .. ", or refunds when there is too little", function()
      local input = json.decode(input_of("shop-" .. way))
      local function shop(count)
        input.itinerary[3].arguments.count = count
        return (folder:json { "run", SAGAS .. "/shop.lua", "--input", json.encode(input) })
      end
      local failed = shop(99)
      assert.equal("out_of_stock", failed.failure.code)
      assert.equal("txn-2", shop(1).output.variables.txn)
      assert.same({ stock == "warehouse" and "4" or "0", "99997500" }, {
        sql(stock, "select count from stock where sku = 'teapot'"),
        sql("channel", "select balance from account where id = 'alice'"),
      })
      assert.equal(
        "activity_completed activity_completed activity_faulted activity_compensated activity_compensated slip_faulted",
        (
          sql("audit", ("select type from event where slip = '%s' order by seq"):format(failed.id)):gsub(
            "\n",
            " "
          )
        )
      )
    end)
  end

  describe("participant", function()
    local port
    before_each(
      function() port = folder:listen({ "participants", SAGAS .. "/participants" }).port end
    )

    local function post(path, body, headers) return http.request(port, "POST", path, body, headers) end

    it("merchants takes one notice for a transaction, with no key", function()
      for _ = 1, 2 do
        assert.equal(
          200,
          post("/merchants/notices", { txn = "t", merchant = "m", order = "o" }).status
        )
      end
      assert.equal(1, #http.get(port, "/merchants/notices?merchant=m").json)
    end)

    it("seats takes repeats, and refuses a hold that comes after its cancel", function()
      for _, path in ipairs { "", "", "/1/confirm", "/1/confirm", "/2/cancel", "/2/cancel" } do
        assert.equal(200, post("/seats/bookings" .. path, { id = "1", seat = "A1" }).status)
      end
      assert.equal("cancelled", post("/seats/bookings", { id = "2", seat = "A2" }).json.code)
      assert.same({ { seat = "A1", status = "sold" } }, http.get(port, "/seats/_state").json)
    end)

    it(
      "members takes a repeat of a change, and gives another on the same version a conflict",
      function()
        local function change(author)
          return post(
            "/members/changes",
            { member = "bob", tier = author, based_on = 1, author = author }
          ).status
        end
        assert.same({ 200, 200, 412 }, { change "x", change "x", change "y" })
        assert.same({ tier = "x", version = 2 }, http.get(port, "/members/members?name=bob").json)
      end
    )

    it("inventory calls back until it is heard, and its late work meets the barrier", function()
      local engine = http.mock()
      engine:on("/pick", 503, 200)
      local function send(route, phase)
        local headers = {
          ["Idempotency-Key"] = route,
          ["Saga-Run"] = "r",
          ["Saga-Step"] = "s",
          ["Saga-Phase"] = phase,
          ["Saga-Callback"] = engine.url .. "/" .. route,
        }
        assert.equal(
          202,
          post("/inventory/" .. route .. "s", { sku = "tea", count = 5 }, headers).status
        )
      end
      send("return", "compensate")
      assert.is_true(engine:await_call("/return").json.ok)
      send("pick", "action")
      assert.same(
        { false, "compensated" },
        { engine:await_call("/pick", 2).json.ok, engine:await_call("/pick", 2).json.code }
      )
      assert.equal(100, http.get(port, "/inventory/_state").json[1].count)
    end)
  end)
end)
