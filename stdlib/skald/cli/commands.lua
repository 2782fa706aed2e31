-- Every command and flag, as data for the parser and for --help.

local commands = {}

---@class Flag
---@field value string? what it takes; a flag without one is a switch
---@field repeats boolean?
---@field choices string? its values, for a shell to complete
---@field about string

---@type table<string, Flag>
commands.flags = {
  db = {
    value = "PATH|URL",
    about = "a SQLite file or postgres:// URL (default: SKALD_DB, or skald.db)",
  },
  server = { value = "URL", about = "talk to this server instead; its token is in SKALD_TOKEN" },
  service = { value = "NAME=URL", repeats = true, about = "where a service is; may be repeated" },
  participants = { value = "DIR", about = "host the Lua participants in DIR as services" },
  listen = { value = "HOST:PORT", about = "the address; any but loopback needs SKALD_TOKEN" },
  ["hooks-listen"] = {
    value = "HOST:PORT",
    about = "a further address, for webhooks and callbacks alone",
  },
  input = { value = "JSON|@FILE|-", about = "the run's input (default: {})" },
  key = {
    value = "KEY",
    about = "a run's business key; for signal, a key by which a repeat is dropped",
  },
  saga = { value = "NAME", about = "only this saga" },
  status = {
    value = "STATUS",
    choices = "running waiting compensating stuck completed compensated",
    about = "running, waiting, compensating, stuck, completed or compensated",
  },
  limit = { value = "COUNT", about = "how many, at most (default: 50)" },
  after = { value = "ID", about = "continue a list from where it says that there are more" },
  label = { value = "NAME=VALUE", about = "only runs that a step has given this label" },
  slow = { about = "only runs that are flagged as slow" },
  since = { value = "TIME", about = "only runs started from this date, time or while ago" },
  ["until"] = { value = "TIME", about = "only runs started before it" },
  format = {
    value = "FORMAT",
    choices = "jsonl csv",
    about = "jsonl or csv: print every run that matches",
  },
  follow = { about = "print runs as their statuses change, until Ctrl-C" },
  ["older-than"] = {
    value = "DURATION",
    about = "those that ended longer ago (default: the server's retention)",
  },
  log = { value = "FORMAT", choices = "text json", about = "text or json" },
  notify = { value = "SERVICE", about = "post the run to this service when it has ended" },
  ["callback-url"] = {
    value = "URL",
    about = "the address at which participants can reach this process",
  },
  config = { value = "DIR", about = "with no server: the folder of skald.conf (default: this one)" },
  step = { value = "PATH", about = "only this step" },
  kind = {
    value = "KIND",
    choices = "timeout error unavailable conflict rejected bug",
    about = "timeout, error, unavailable, conflict, rejected or bug",
  },
  code = { value = "CODE", about = "only failures with this code" },
  rate = {
    value = "COUNT",
    about = "how many a second: letters to replay (default: 100), or runs to start",
  },
  reason = { value = "TEXT", about = "why, for the journal" },
  by = { value = "NAME", about = "who, for the journal (default: your user name)" },
  data = { value = "JSON", about = "for scripts, as ctx.operator" },
  latest = { about = "first move the run to its saga's newest version" },
  to = {
    value = "WHERE",
    about = "migrate: a version or file (default: the newest); copy: a URL",
  },
  from = { value = "WHERE", about = "migrate: only runs on this version; copy: a SQLite file" },
  ["dry-run"] = { about = "only say what could move" },
  diff = {
    about = "show what changed from OLD (default: the one before) to NEW (default: the current)",
  },
  example = { value = "NUMBER|NAME", about = "only this one of the saga's examples" },
  signal = {
    value = "NAME[=JSON]",
    repeats = true,
    about = "send each run this signal; may be repeated",
  },
  schedule = { value = "JSON", about = "only replay this list of faults" },
  time = { value = "DURATION", about = "how long to search, at most (default: 10s)" },
  random = { value = "COUNT", about = "random schedules to try after the pairs (default: 500)" },
  seed = { value = "NUMBER", about = "for the random schedules (default: 1)" },
  scenario = {
    value = "NAME",
    repeats = true,
    about = "only rollback, repeat, late, slow, refused, backlog, load or one of your own",
  },
  with = { value = "FILE", about = "your inputs, state and scenarios (default: drills/SAGA.lua)" },
  runs = { value = "COUNT", about = "for each scenario (default: 10)" },
  duration = { value = "DURATION", about = "start each scenario's runs for this long instead" },
  concurrency = {
    value = "COUNT",
    about = "runs under way at once (default: 10, or with --rate any)",
  },
  delay = { value = "DURATION", about = "of the slow compensator (default: 30s)" },
  patience = {
    value = "DURATION",
    about = "how long a scenario waits for its runs to end (default: 2m)",
  },
  junit = { value = "FILE", about = "also write the report as JUnit XML" },
  yes = { about = "do not ask before sending to addresses that are not on loopback" },
  all = { about = "do not cut a long history" },
  mermaid = { about = "print a Mermaid flowchart" },
  json = { about = "print JSON" },
  help = { about = "explain the command" },
  version = { about = "print the version" },
}

---These say where and how a command runs, which in the REPL is settled already.
---@type table<string, boolean>
local OF_THE_SESSION = {}
for name in
  ("db server service participants listen hooks-listen callback-url config log json"):gmatch "%S+"
do
  OF_THE_SESSION[name] = true
end

---@param command Command
---@param flag string
---@return boolean
function commands.is_for_the_repl(command, flag)
  return not OF_THE_SESSION[flag] or command.stands_alone == true and flag ~= "json"
end

---@class Command
---@field name string
---@field operands string an optional one is in brackets
---@field module string in skald.cli; it has a function of the command's name
---@field about string
---@field flags string
---@field stands_alone boolean? it needs no session, so in the REPL it keeps those flags
---@field notes string?
---@field examples string[]

local WHERE = " service participants db server json"
local ACTING = " reason by config listen callback-url" .. WHERE
local FOLLOWS =
  "It then follows the run. Exits with 0, with 2 if the run's state forbids it, or with 3 if it is stuck."

---@type Command[]
commands.all = {
  {
    name = "run",
    operands = "FILE",
    module = "run",
    about = "run a saga once, with a live trace",
    flags = "input key notify listen callback-url" .. WHERE,
    notes = "Exits with 0 if completed, 1 if compensated, 2 for bad usage, script or input, 3 if stuck.",
    examples = {
      "skald run sagas/payment.lua --input @sagas/inputs/payment.json",
      [[skald run refund.lua --input '{"order":"A-17"}' --key A-17 --service bank=https://bank.test]],
    },
  },
  {
    name = "serve",
    operands = "DIR",
    module = "serve",
    about = "serve the sagas in a folder over HTTP, and finish interrupted runs",
    flags = "listen hooks-listen callback-url service participants db log",
    notes = "Listens on 127.0.0.1:7242 by default. SIGTERM or Ctrl-C drains; a second one stops at once.",
    examples = { "skald serve sagas", "SKALD_TOKEN=... skald serve sagas --listen 0.0.0.0:7242" },
  },
  {
    name = "repl",
    operands = "[DIR]",
    module = "repl",
    about = "a Lua prompt: run, step through and mend sagas while they reload",
    flags = "listen hooks-listen callback-url service participants db server",
    notes = "It attaches to a server that has the database, and is one otherwise. help() lists its verbs.",
    examples = { "skald repl sagas", [[echo 'runs { status = "stuck" }' | skald repl]] },
  },
  {
    name = "runs",
    operands = "",
    module = "runs",
    about = "list runs, newest first; export them; or follow them",
    flags = "saga status key label slow since until limit after format follow" .. WHERE,
    notes = "A date is in UTC. With --format there is no limit unless you give one.",
    examples = {
      "skald runs --status stuck",
      "skald runs --label txn=4200001 --json",
      "skald runs --since 2027-01-01 --until 2027-01-02 --format csv",
      "skald runs --follow --saga payment",
    },
  },
  {
    name = "show",
    operands = "ID",
    module = "look",
    about = "show one run on its saga's tree, and its history, by id or business key",
    flags = "saga all" .. WHERE,
    examples = { "skald show 019b7d3e-52a1-7c04-9f3b-6d1e0a47c2b8", "skald show A-17" },
  },
  {
    name = "dead-letters",
    operands = "[replay]",
    module = "letters",
    about = "count and list the steps that have no retries left, or retry them in bulk",
    flags = "saga step kind code limit after rate" .. ACTING,
    notes = "A replay exits with 3 if any run is stuck again. Ctrl-C stops it.",
    examples = {
      "skald dead-letters --saga payment",
      "skald dead-letters replay --kind timeout --rate 50",
    },
  },
  {
    name = "retry",
    operands = "ID",
    module = "act",
    about = "try a run's dead letters again, with fresh retries",
    flags = "step data latest saga" .. ACTING,
    notes = FOLLOWS,
    examples = { 'skald retry A-17 --reason "the account is open again"' },
  },
  {
    name = "skip",
    operands = "ID",
    module = "act",
    about = "count a dead letter as done; going forward, --data is the step's result",
    flags = "step data saga" .. ACTING,
    notes = "It needs a --reason. " .. FOLLOWS,
    examples = { 'skald skip A-17 --reason "refunded by bank transfer, ticket 4411"' },
  },
  {
    name = "signal",
    operands = "ID NAME [JSON]",
    module = "act",
    about = "send a run a signal, with a payload",
    flags = "key saga config listen callback-url" .. WHERE,
    notes = "The payload is {} by default. --key is the signal's own, so that a repeat changes nothing. "
      .. FOLLOWS,
    examples = { [[skald signal A-17 approved '{"by":"ana"}']] },
  },
  {
    name = "cancel",
    operands = "ID",
    module = "act",
    about = "stop a run and roll it back",
    flags = "data saga" .. ACTING,
    notes = FOLLOWS,
    examples = { 'skald cancel A-17 --reason "the customer rang"' },
  },
  {
    name = "compensate",
    operands = "ID",
    module = "act",
    about = "roll back a completed run that has passed no pivot",
    flags = "data saga" .. ACTING,
    notes = FOLLOWS,
    examples = { 'skald compensate A-17 --reason "the goods came back"' },
  },
  {
    name = "pause",
    operands = "SERVICE",
    module = "act",
    about = "hold a service's calls, spending no retries",
    flags = "reason by" .. WHERE,
    examples = { 'skald pause channel --reason "maintenance until 03:00"' },
  },
  {
    name = "resume",
    operands = "SERVICE",
    module = "act",
    about = "let a paused service's calls go on",
    flags = "reason by" .. WHERE,
    examples = { "skald resume channel" },
  },
  {
    name = "services",
    operands = "",
    module = "act",
    about = "list services, and which are paused or failing",
    flags = WHERE,
    examples = { "skald services" },
  },
  {
    name = "reload",
    operands = "",
    module = "versions",
    about = "have the server read its folder again now, and report broken files",
    flags = WHERE,
    examples = { "skald reload" },
  },
  {
    name = "deploy",
    operands = "PATH",
    module = "versions",
    about = "send a script, or a folder of them, to a server as the current version",
    flags = WHERE,
    examples = { "SKALD_TOKEN=... skald deploy sagas --server https://sagas.example" },
  },
  {
    name = "versions",
    operands = "[SAGA] [OLD] [NEW]",
    module = "versions",
    about = "list versions with their live runs, or compare two",
    flags = "diff" .. WHERE,
    examples = { "skald versions", "skald versions payment --diff" },
  },
  {
    name = "rollback",
    operands = "SAGA [VERSION]",
    module = "versions",
    about = "make the version before, or a given one, current again",
    flags = WHERE,
    notes = "It holds, also across restarts, until the saga's file changes.",
    examples = { "skald rollback payment" },
  },
  {
    name = "migrate",
    operands = "[ID]",
    module = "versions",
    about = "move a run, or all that match, to another version",
    flags = "saga status from to dry-run" .. ACTING,
    notes = "Exits with 2 if any run is refused.",
    examples = { "skald migrate A-17", "skald migrate --saga payment --status stuck --dry-run" },
  },
  {
    name = "check",
    operands = "PATH",
    module = "check",
    about = "load a script, or a folder with its settings and participants, and report errors",
    flags = "service participants db json",
    notes = "Exits with 0 if clean, 1 with a finding, 2 for bad usage.",
    examples = { "skald check sagas", "skald check sagas/payment.lua" },
  },
  {
    name = "verify",
    operands = "FILE",
    module = "verify",
    about = "search for faults under which a saga goes wrong, on virtual time",
    flags = "input signal example participants time random seed schedule json",
    stands_alone = true,
    notes = "Exits with 0 if clean, 1 with a finding, 2 for bad usage.",
    examples = {
      "skald verify sagas/payment.lua",
      [[skald verify refund.lua --input '{"order":"A-17"}' --participants models --time 1m]],
    },
  },
  {
    name = "drill",
    operands = "FILE",
    module = "drill",
    about = "try a saga's rollback under load, against real participants",
    flags = "input signal example with scenario runs duration concurrency rate delay patience junit yes"
      .. " service participants listen callback-url json",
    notes = "It has a database of its own. Exits with 0 if no scenario fails, 1 if one does, 2 for bad usage.",
    examples = {
      "skald drill sagas/payment.lua",
      "skald drill sagas/payment.lua --scenario load --rate 200 --duration 1m",
    },
  },
  {
    name = "test",
    operands = "[PATH...]",
    module = "test",
    about = "run busted specs, by default those in spec/, with the helpers of saga.test",
    flags = "",
    notes = "What follows -- goes to busted. Exits with 0 if all pass, else 1.",
    examples = { "skald test", "skald test spec/payment_spec.lua -- --filter refund" },
  },
  {
    name = "graph",
    operands = "FILE",
    module = "graph",
    about = "draw a saga as a tree, or as Mermaid",
    flags = "mermaid json",
    examples = { "skald graph sagas/trip.lua", "skald graph sagas/trip.lua --mermaid" },
  },
  {
    name = "participants",
    operands = "DIR",
    module = "serve",
    about = "host the Lua participants in a folder, each under /NAME",
    flags = "listen db",
    notes = "Listens on 127.0.0.1:7243 by default. Their databases are in the folder <db>-participants.",
    examples = { "skald participants sagas/participants --listen 127.0.0.1:9000" },
  },
  {
    name = "init",
    operands = "DIR",
    module = "starter",
    about = "write a small project: a saga, its participants and a spec",
    flags = "",
    examples = { "skald init shop" },
  },
  {
    name = "backup",
    operands = "PATH",
    module = "upkeep",
    about = "copy the database to a new file, also while a server has it",
    flags = "db json",
    examples = { "skald backup /backups/skald-2027-01-02.db" },
  },
  {
    name = "prune",
    operands = "",
    module = "upkeep",
    about = "remove runs that ended long ago, and with them their business keys",
    flags = "older-than db server json",
    notes = "A run that is live or stuck stays, and so does a child as long as its parent.",
    examples = { "skald prune --older-than 90d" },
  },
  {
    name = "copy",
    operands = "",
    module = "upkeep",
    about = "copy a SQLite database into PostgreSQL, with its runs in flight",
    flags = "from to json",
    notes = "Stop the server first. It copies all or nothing, and removes nothing.",
    examples = { "skald copy --from skald.db --to postgres://db.internal/skald" },
  },
  {
    name = "nodes",
    operands = "",
    module = "upkeep",
    about = "list the servers that share a PostgreSQL database",
    flags = "db server json",
    examples = { "skald nodes --db postgres://db.internal/skald" },
  },
  {
    name = "completion",
    operands = "SHELL",
    module = "completion",
    about = "print the completion script for bash, zsh or fish",
    flags = "",
    examples = { "source <(skald completion bash)" },
  },
  {
    name = "man",
    operands = "",
    module = "man",
    about = "print the manual page, in roff",
    flags = "",
    examples = { "skald man | man -l -" },
  },
}

---@type table<string, Command>
commands.by_name = {}
for _, command in ipairs(commands.all) do
  commands.by_name[command.name] = command
end

return commands
