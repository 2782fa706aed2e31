-- The manual's shell examples, typed into bash beside a copy of sagas/.

local arguments = require "skald.cli.arguments"
local http = require "spec.support.http"
local manual = require "spec.support.manual"
local postgres = require "spec.support.postgres"
local process = require "spec.support.process"

-- A server goes to the background once it listens, and `--follow` is interrupted.
local PRELUDE = [[
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
skald() {
  case "$*" in
  serve*) "$SKALD" "$@" 2>log & until grep -qs listening log; do kill -0 $!; sleep 0.02; done ;;
  *--follow*) timeout -s INT 1 "$SKALD" "$@" || test $? = 124 ;;
  *) "$SKALD" "$@" ;;
  esac
}
]]

local SERVING = "skald serve sagas; "
local PAID = "skald run sagas/payment.lua --input @sagas/inputs/payment.json; "

-- The run A-17 of a saga "payment", with a dead letter of the step charge.card that a retry settles.
local STUCK = [[rm -r sagas/*.lua sagas/*.json sagas/hooks
cat >sagas/payment.lua <<'END'
local saga = require "saga"
return saga "payment" {
  saga.sequence "charge" { saga.step "card" { action = print,
    compensate = function(ctx) if ctx.attempt == 1 then saga.reject "closed" end end } },
  saga.step "refused" { action = function() saga.reject "no" end } }
END
skald serve sagas; version=$(curl -s 'http://127.0.0.1:7242/v1/sagas/payment/runs?wait=60s' -H 'Idempotency-Key: A-17' -d {} | jq -r .version)
]]

-- By page, for each `sh` block: what comes before it and what it prints, or why it is only parsed.
local EXAMPLES = {
  ["README.md"] = {
    "payment_spec runs the demo",
    { "", '"status":"completed".*ok +charge' },
    "verify_spec and drill_spec run these, with shorter waits",
  },
  ["docs/brokers.md"] = { { SERVING, "A%-1001", after = "skald runs" } },
  ["docs/keeping.md"] = {
    { "", "completed.*no findings.*2 successes" },
    "it takes systemd and root",
    { PAID, "payment +completed", after = "skald runs --db ./skald-2027-01-02.db" },
  },
  ["docs/operating.md"] = { { STUCK, "1 of 1 replayed: 1 settled" } },
  ["docs/postgres.md"] = {
    { "echo a-long-and-secret-token >token; ", "serving", is_shared = true },
    { PAID, "payment +completed", after = "skald runs --db $POSTGRES", is_shared = true },
  },
  ["docs/repl.md"] = { { "exec <<<'versions \"payment\"'; ", "payment .*current" } },
  ["docs/seata.md"] = { { "", "^ok .*completed" } },
  ["docs/versions.md"] = { { STUCK, "can move.*compensated" } },
  ["docs/watching.md"] = { { SERVING .. PAID, "payment,.*completed", after = "cat day.csv" } },
}

local function on_this_machine(script, port)
  for pattern, replacement in pairs {
    ["build/skald"] = "skald",
    [" &\n"] = "\n",
    ["[%d.]+:7242"] = "127.0.0.1:" .. port,
    ["postgres://%S+"] = "$POSTGRES",
    ["/backups"] = ".",
    ["/etc/skald"] = ".",
    ["%-%-to %x+"] = "--to $version",
    ["%-%-since 2027%S+ %-%-until %S+"] = "--since 2020-01-01 --until 2999-01-01",
  } do
    script = script:gsub(pattern, replacement)
  end
  return script
end

local function words_of(line)
  local words = {}
  for word in line:gsub("%s[#>&].*", ""):gsub("%b''", "text"):gsub('%b""', "text"):gmatch "%S+" do
    words[#words + 1] = word
  end
  return words
end

describe("the manual", function()
  after_each(process.clean_up)

  for _, page in ipairs(manual.pages()) do
    for number, block in ipairs(manual.blocks(page, "sh")) do
      local example = assert((EXAMPLES[page] or {})[number], "say how to run it: " .. block)
      if type(example) == "table" then
        it(("has commands that work, in block %d of %s"):format(number, page), function()
          local folder, port = process.folder(), http.free_port()
          process.run("cp", { "-r", process.ROOT .. "/sagas", folder.path })
          local conf = folder:read "sagas/skald.conf"
          folder:write("sagas/skald.conf", ('%slisten = "127.0.0.1:%d"'):format(conf, port))
          local env = { SKALD = process.SKALD, no_proxy = "*" }
          env.POSTGRES = example.is_shared and postgres.cluster().url or nil
          local script = on_this_machine(example[1] .. block .. (example.after or ""), port)
          local ran =
            process.run("bash", { "-ec", PRELUDE .. script, cwd = folder.path, env = env })
          assert.equal(0, ran.status, ran.out .. ran.err)
          assert.matches(example[2], ran.out)
        end)
      end
    end
  end

  it("has no command or flag in any block that Skald lacks", function()
    local count = 0
    for _, page in ipairs(manual.pages()) do
      local typed = table.concat(manual.blocks(page, "sh"), "\n")
      for line in
        table.concat(manual.blocks(page, "console"), "\n"):gsub("\\\n", ""):gmatch "%$ [^\n]*"
      do
        typed = typed .. "\n" .. line
      end
      for line in typed:gsub("%-u skald", ""):gmatch "%f[%w]skald (%l[^\n]*)" do
        local is_taken, problem = pcall(arguments.parse, words_of(line))
        assert.is_true(is_taken, not is_taken and line .. ": " .. problem.message)
        count = count + 1
      end
    end
    assert.is_true(count > 20, count)
  end)
end)
