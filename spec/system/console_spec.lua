-- The console, in Chromium, by the keyboard alone.

local browser = require "spec.support.browser"
local http = require "spec.support.http"
local process = require "spec.support.process"
local project = require "spec.support.project"

local SAGA = [[return saga "test" { defaults = { backoff = "1ms" },
  examples = { { input = { n = 9007199254740993 } } },
  step "a" { action = function(ctx) ctx:label("txn", ctx.input.n or 0); return api:post("/a", ctx.input) end,
    compensate = function() api:post("/undo-a", {}) end },
  saga.child "kid" { saga = "kid", when = function(ctx) return ctx.input.kid end },
  step "z" { action = function(ctx) return api:post("/z", ctx.input) end } }]]
local MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"

describe("the console", function()
  local p, page

  local function visit(address) page:visit(p.server.url .. "/#" .. address) end

  local function run(input, key)
    return p:start(input, "?wait=60s", { ["Idempotency-Key"] = key }).json
  end

  local function stuck_runs(count)
    p.mock:on("/z", 400)
    p.mock:on("/undo-a", { 403, { code = "closed" } })
    local runs = {}
    for i = 1, count do
      runs[i] = run()
    end
    p.mock:on("/undo-a", 200)
    return table.unpack(runs)
  end

  setup(function() page = browser.open() end)
  teardown(process.clean_up)
  before_each(function()
    p = project.new(SAGA, 'services = { api = URL }; redact = { "card" }')
    p.folder:write(
      "sagas/kid.lua",
      'local saga = require "saga"; return saga "kid" { saga.sleep "nap" { duration = "1ms" } }'
    )
    p:serve()
  end)
  after_each(function()
    page:command("POST", "/url", { url = "about:blank" })
    p.server:stop "sigkill"
    assert.same({}, page:errors())
  end)

  it("has an overview, with charts and each service's health", function()
    run()
    stuck_runs(1)
    visit "/"
    page:await_text(".tile", "2 in the last minute")
    assert.same({ "1" }, page:texts ".tile .figure a")
    assert.equal(5, #page:texts ":is(.tile, .service) svg")
    page:press "Pause"
    page:keys(browser.ENTER)
    page:await_text(".service", "paused")
    assert.equal("paused", p:get("/v1/services").services[1].status)
  end)

  it("finds a run by id, key or label, at an address that can be shared", function()
    local wanted = run({ n = 7 }, "A/1 & é")
    run { n = 8 }
    for _, words in ipairs { wanted.id, "A/1 & é", "txn=7" } do
      visit "/"
      page:keys("/" .. words .. browser.ENTER)
      page:await_text("h1", "Runs")
      page:visit(page:run "return location.href")
      assert.same({ wanted.id }, page:texts "tbody td:first-child")
    end
    for _, query in ipairs { "status=stuck", "saga=kid", "until=2001-01-01" } do
      visit("/runs?" .. query)
      page:await_text("main", "No run matches.")
    end
  end)

  it("draws a run live, forward and then back, with the call that failed", function()
    p.mock:on("/z", "hold")
    local id = p:start({ n = 9007199254740993, card = "4242424242424242" }).json.id
    local held = p.mock:await_call "/z"
    visit("/runs/" .. id)
    page:await_text(".diagram .forward", "a")
    page:await_text(".diagram .busy", "z")
    held.release { 400, { code = "declined", id = 9007199254740995 } }
    page:await_text(".diagram .back", "a")
    page:press "declined"
    page:await_text("details[open]", "POST api /z")
    local shown = page:texts("details[open]")[1]
    assert.matches('"card": "%*%*%*".*9007199254740993.*Reply.*9007199254740995', shown)
    assert.not_matches("42424242", page:run "return document.body.innerHTML")
  end)

  it("links a parent and its child", function()
    local parent = run { kid = true }
    visit("/runs/" .. parent.id)
    page:press(parent.steps[2].child)
    page:await_text("h1", "kid")
    page:press(parent.id)
    page:await_text("h1", "test")
  end)

  it("shows users' text as text, and its policy would stop any other script", function()
    p.mock:on("/z", 400)
    p.mock:on("/undo-a", { 403, { code = MARKUP, message = MARKUP } })
    local id = run({ n = MARKUP }, MARKUP).id
    for _, address in ipairs {
      "/runs",
      "/runs/" .. id,
      "/dead-letters",
      "/sagas/" .. MARKUP:gsub("/", ""),
    } do
      visit(address)
      page:await_text("main", MARKUP:match "<.->")
      assert.same({}, page:texts "main :is(img, b)")
    end
    local policy = http.get(p.server.port, "/").headers["content-security-policy"]
    assert.matches("default%-src 'none'", policy)
    assert.not_matches("unsafe", policy)
  end)

  it("retries, skips and replays dead letters", function()
    local retried, skipped, replayed = stuck_runs(4)
    visit("/runs/" .. retried.id)
    page:press "Retry"
    page:keys(browser.ENTER)
    page:await_text(".heading", "compensated")
    visit("/runs/" .. skipped.id)
    page:press "Skip"
    page:keys("paid by hand" .. browser.ENTER)
    page:await_text(".timeline", "paid by hand")
    visit "/dead-letters"
    page:await_text("tbody tr", "rejected (closed)")
    assert.equal("2", page:texts("tbody td")[1])
    page:press "Replay all"
    page:keys(browser.ENTER)
    page:await_text("main", "2 of 2: 2 settled")
    assert.same({ "compensated", 7 }, { p:settle(replayed.id).status, #p.mock:calls_to "/undo-a" })
  end)

  it("starts a run from a form, with its numbers exact, and says why it cannot", function()
    visit "/sagas/test?tab=start"
    page:press "Start the run"
    page:await_text(".heading", "completed")
    assert.equal('{"n":9007199254740993}', p.mock:calls_to("/a")[1].body)
    visit "/sagas/test?tab=start"
    page:fill("input", "{ broken")
    page:press "Start the run"
    page:await_text(".complaint", "JSON")
  end)

  it("shows a saga's source, and what a version has changed", function()
    p:edit((SAGA:gsub('"/z"', '"/zz"')))
    p.folder:skald { "reload" }
    visit "/sagas/test?tab=source"
    page:await_text(".source", '"/zz"')
    page:press "Versions"
    page:await_text("ins", '"/zz"')
    assert.same({ 1, 1 }, { #page:texts "ins", #page:texts "del" })
  end)

  it("draws every example, the Seata machine too", function()
    p.server:stop()
    p.server = p.folder:listen { "serve", process.ROOT .. "/sagas", "--db=examples.db" }
    for _, saga in ipairs(p:get("/v1/sagas").sagas) do
      visit("/sagas/" .. saga.name)
      assert.equal(1, #page:texts ".diagram", saga.name)
    end
  end)

  it("asks for the token, and offers a client nothing to operate", function()
    local id = stuck_runs(1).id
    p.server:stop()
    p:serve { env = { SKALD_TOKEN = "full", SKALD_CLIENT_TOKEN = "client" } }
    visit("/runs/" .. id)
    page:keys("wrong" .. browser.ENTER)
    page:await_text(".complaint", "not this server's token")
    for _, row in ipairs { { "client", {} }, { "full", { "Retry", "Skip" } } } do
      page:fill("token", row[1] .. browser.ENTER)
      page:await_text(".heading", "stuck")
      assert.same(row[2], page:texts "main button")
      page:press "Sign out"
    end
  end)

  it("has a dark theme, which it remembers", function()
    local function background()
      return page:run "return getComputedStyle(document.body).backgroundColor"
    end
    visit "/"
    local light = background()
    page:press "Theme"
    visit "/runs"
    assert.are_not.equal(light, background())
  end)
end)
