-- Flows from the command line: drawing them, and children and locks with and without a server.

local process = require "spec.support.process"
local project = require "spec.support.project"
local world = require "spec.support.world"

describe("a flow", function()
  after_each(process.clean_up)

  local function with_child(parent, kid)
    local p = project.new('return saga "test" { ' .. parent .. " }")
    p.folder:write("sagas/another name.lua", world.PRELUDE .. 'return saga "kid" { ' .. kid .. " }")
    return p
  end

  local KID = 'saga.child "k" { saga = "kid" }'
  local EVERYTHING = [[return saga "test" { deadline = 30, lock = print,
    saga.parallel "p" { optional = { "timeout" }, simple "a", saga.sleep "z" { duration = 90 } },
    saga.each "l" { over = print, saga.choice "c" { on = print, simple "b", saga.child "k" { saga = "kid" } } },
    saga.machine "m" { next = print, when = print, saga.wait "<w \"#&>" { signals = { "x", "y" }, optional = true } } }]]

  it(
    "is drawn as a tree",
    function()
      assert.equal(
        table.concat({
          "test           deadline 30 s, lock",
          "├─ p           parallel, optional (timeout)",
          "│  ├─ a        compensate",
          "│  └─ z        sleep 1.5 min",
          "├─ l           each, 4 at a time",
          "│  └─ c        choice",
          "│     ├─ b     compensate",
          "│     └─ k     child kid",
          "└─ m           machine, when",
          '   └─ <w "#&>  wait for x or y, optional\n',
        }, "\n"),
        project.new(EVERYTHING).folder:skald({ "graph", "sagas/test.lua" }).out
      )
    end
  )

  it("is held to the limits of skald.conf", function()
    local p = project.new(
      'return saga "test" { saga.each "l" { over = function() return { 1, 2, 3 } end, simple "a" } }',
      "services = { api = URL }; limits = { steps = 2, child_depth = 1 }"
    )
    assert.matches("2 steps", p:run().failure.message)
  end)

  it("is drawn as Mermaid, in which names stay text", function()
    local chart =
      project.new(EVERYTHING).folder:skald({ "graph", "sagas/test.lua", "--mermaid" }).out
    assert.matches(
      '^flowchart TD\n.*%(%["#60;w #34;#35;#38;#62;<br>wait for x or y, optional"%]%)',
      chart
    )
    local edges = chart:match "\n  (n1 %-%->.*)\n$":gsub("%s+", " ")
    assert.equal(
      "n1 --> n3 n1 --> n4 n3 --> n6 n4 --> n6 n6 --> n8 n8 --> n9 n8 --> n10 n9 -.-> n6 n10 -.-> n6 "
        .. "n6 --> n12 n12 --> n13 n13 -.-> n12 n12 --> n14",
      edges
    )
  end)

  it("that is broken, or no file, is not drawn", function()
    local p = project.new 'return saga "test" {}'
    for path, problem in pairs {
      ["sagas/test.lua"] = "test.lua:1: .* has no steps",
      sagas = "it is a folder",
    } do
      local child = p.folder:skald { "graph", path }
      assert.equal(2, child.status)
      assert.matches(problem, child.err)
    end
  end)

  it("has its progress shown on that tree, with a long loop cut to what matters", function()
    local p = project.new [[return saga "test" { saga.each "l" { concurrency = 1,
      over = function(ctx) return ctx.input end,
      step "a" { action = function(ctx) if ctx.item == 0 then saga.reject "zero" end end } }, simple "z" }]]
    local id = p:run({ "--input", "[" .. ("1,"):rep(20) .. "0,1,1,1]" }).id
    assert.equal(
      table.concat({
        "  ├─ l               each",
        "  │  ├─ [1]",
        "  │  │  └─ a         completed",
        "  │  ├─ [2]",
        "  │  │  └─ a         completed",
        "  │  ├─ 18 more",
        "  │  ├─ [21]",
        "  │  │  └─ a         failed     rejected (zero)",
        "  │  └─ 3 not begun",
        "  └─ z               -",
      }, "\n"),
      p.folder:skald({ "show", id }).out:match "\nsteps\n(.-)\n\n"
    )
  end)

  it("finds its child beside its file, and can be compensated when both are gone", function()
    local p = with_child(KID, 'simple "a"')
    local id = p:run().id
    p.folder:remove "sagas/another name.lua"
    assert.matches(
      "starts the saga 'kid', which is neither",
      p.folder:skald({ "run", "sagas/test.lua" }).err
    )
    assert.matches(
      "starts the saga 'kid', which is not in its folder",
      p.folder:skald({ "check", "sagas" }).out
    )
    p.folder:remove "sagas/test.lua"
    assert.equal("compensated", p.folder:json({ "compensate", id, "--config", "sagas" }).status)
    assert.equal("a undo-a", p.mock:trail())
  end)

  it("is finished with its child by the next command, after SIGKILL", function()
    local p = with_child(KID .. ', simple "z"', 'simple("a", { timeout = 60 })')
    p.mock:on("/a", "hold", 200)
    local first = p:spawn_run { "--key", "K" }
    p.mock:await_call "/a"
    first:stop "sigkill"
    assert.same({ "completed", "a a z" }, { p:run({ "--key", "K" }).status, p.mock:trail() })
  end)

  it("goes on with no server from just behind its child's first commit #sqlite", function()
    local p = with_child(KID, 'saga.child "g" { saga = "grandchild" }')
    p.folder:write(
      "sagas/grandchild.lua",
      world.PRELUDE .. 'return saga "grandchild" { simple "a" }'
    )
    p:run { "--key", "K" }
    p.folder:sql(
      "skald.db",
      [[delete from runs where saga = 'grandchild';
      update runs set head = iif(saga = 'test', 1, 2), status = 'waiting', wake_at = 0;
      update runs set seq = (select from_seq from journal where previous = head);
      delete from journal where id > 2]]
    )
    assert.same({ "completed", "a a" }, { p:run({ "--key", "K" }).status, p.mock:trail() })
  end)

  it("points to its stuck child, and goes on when that is skipped with no server", function()
    local p = with_child('simple "first", ' .. KID, 'simple "a", simple "b"')
    p.mock:on("/b", 400)
    p.mock:on("/undo-a", 400)
    local ran = p.folder:skald { "run", "sagas/test.lua", "--key", "K" }
    local step = p.folder:json({ "show", "K" }).steps[2]
    local child = step.child
    assert.same({ 3, "stuck" }, { ran.status, step.status })
    assert.matches("skald skip " .. child, ran.out, 1, true)
    assert.matches(
      "its parent.*undone +first",
      p.folder:skald({ "skip", child, "--reason", "x", "--config", "sagas" }).out
    )
    assert.equal("compensated", p.folder:json({ "show", "K" }).status)
  end)

  it("that a server began takes the deployed child when it goes on with no server", function()
    local p = with_child('saga.wait "w" {}, ' .. KID, 'simple "a"')
    p:serve()
    local id = p:start().json.id
    p.server:stop()
    assert.equal("completed", p.folder:json({ "signal", id, "w", "--config", "sagas" }).status)
    assert.equal("a", p.mock:trail())
  end)

  it("waits for a lock that another command's run holds", function()
    local p =
      project.new 'return saga "test" { lock = function() return 1 end, simple "a", saga.wait "w" { when = function(ctx) return ctx.key end } }'
    local first = p:spawn_run { "--key", "K" }
    first:await_output "waiting"
    local second = p:spawn_run()
    second:await_output "queues for '1'.*run [%x-]+ has the lock"
    assert.equal("a", p.mock:trail())
    p.folder:skald { "signal", "K", "w", "-5", "--config", "sagas" } -- a payload, not a flag
    assert.same({ 0, 0, "a a" }, { first:wait().status, second:wait().status, p.mock:trail() })
  end)

  it("is followed through its child after a signal, and left when that waits for one", function()
    local p = with_child(
      'saga.wait "w" {}, '
        .. KID
        .. ', simple "z", saga.child "j" { saga = "kid", input = function() return { waits = true } end }',
      'simple "a", saga.wait "v" { when = function(ctx) return ctx.input.waits end }'
    )
    for _, is_served in ipairs { true, false } do
      p:serve()
      local id = p:start().json.id
      if not is_served then p.server:stop() end
      assert.matches(
        "ok +z.*child +j.*\nwaiting",
        p.folder:skald({ "signal", id, "w", "--config", "sagas" }).out
      )
      if is_served then p.server:stop() end
    end
  end)

  it("shows at the prompt what a round will see, and is compensated there", function()
    local p =
      project.new [[return saga "test" { saga.each "l" { over = function() return { "x", "y" } end, concurrency = 1,
      simple "a", simple "b" } }]]
    local ran = p.folder:skald {
      "repl",
      "sagas",
      stdin = [[
      r = stepping "test"; r:step(); r:step()
      print("sees", r.ctx.item, r.ctx.index, r.ctx.results.a)
      r:continue(); r:compensate()
      print("is", r.status)
    ]],
    }
    assert.matches("sees\ty\t2\tnil\n.*is\tcompensated", ran.out)
  end)
end)
