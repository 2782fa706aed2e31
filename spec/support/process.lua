-- Real processes, files and waiting, on libuv. Mock servers keep answering while a spec waits.

local json = require "skald.json"

-- busted unloads modules after each file, and luv does not survive being opened twice.
local registry = debug.getregistry()
registry.luv = registry.luv or require "luv"
package.loaded.luv = registry.luv
local uv = registry.luv

local process = {}

process.BUILD = os.getenv "SKALD_BUILD" or uv.cwd() .. "/build"
process.SKALD = process.BUILD .. "/skald"
process.ROOT = uv.cwd()
process.IS_SANITIZED = process.BUILD:find "sanitize" ~= nil

local cleanups = {}

-- Returns how many there are.
function process.defer(cleanup)
  cleanups[#cleanups + 1] = cleanup
  return #cleanups
end

-- For after_each. It may keep the first few, which belong to a setup.
function process.clean_up(kept)
  while cleanups[(math.tointeger(kept) or 0) + 1] do
    table.remove(cleanups)()
  end
  uv.run "nowait"
end

local ticker = uv.new_timer()
ticker:start(5, 5, function() end)

-- The limit is there to end a hang, not to judge speed.
function process.await(condition, what)
  local deadline = uv.hrtime() + 90e9
  while true do
    local result = condition()
    if result then return result end
    if uv.hrtime() > deadline then error("gave up waiting for " .. (what or "a condition"), 2) end
    uv.run "once"
  end
end

function process.sleep(milliseconds)
  local ends = uv.hrtime() + milliseconds * 1e6
  process.await(function() return uv.hrtime() >= ends end)
end

local Child = {}
Child.__index = Child

function Child:signal(name)
  if not self.status then self.handle:kill(name) end
end

function Child:wait()
  process.await(function() return self.status and self.open_pipes == 0 end, "a process to end")
  assert(not self.err:find "Sanitizer" and not self.err:find "runtime error:", self.err)
  return self
end

function Child:stop(signal)
  self:signal(signal or "sigterm")
  return self:wait()
end

function Child:await_output(pattern)
  return process.await(function()
    local found = (self.out .. self.err):match(pattern)
    assert(found or self.open_pipes > 0, "the process ended: " .. self.err)
    return found
  end, pattern)
end

local function environment(extra)
  local merged, list = uv.os_environ(), {}
  merged.SKALD_TOKEN, merged.SKALD_DB, merged.NO_COLOR = nil, nil, nil
  for name, value in pairs(extra or {}) do
    merged[name] = value
  end
  for name, value in pairs(merged) do
    list[#list + 1] = name .. "=" .. value
  end
  return list
end

-- `words` may also have cwd, env, stdin and keep_stdin.
function process.spawn(program, words)
  local child = setmetatable({ out = "", err = "", open_pipes = 2 }, Child)
  local pipes = { uv.new_pipe(), uv.new_pipe(), uv.new_pipe() }
  local how =
    { args = { table.unpack(words) }, cwd = words.cwd, env = environment(words.env), stdio = pipes }
  child.handle, child.pid = assert(uv.spawn(program, how, function(code, signal)
    child.status = signal == 0 and code or 128 + signal
    child.handle:close()
  end))
  for i, name in ipairs { "out", "err" } do
    pipes[i + 1]:read_start(function(_, bytes)
      child[name] = child[name] .. (bytes or "")
      if bytes then return end
      child.open_pipes = child.open_pipes - 1
      pipes[i + 1]:close()
    end)
  end
  child.stdin = pipes[1]
  child.stdin:write(words.stdin or "", function()
    if not words.keep_stdin then child.stdin:close() end
  end)
  process.defer(function() child:stop() end)
  return child
end

-- Runs a shell command on a pseudo-terminal.
function process.spawn_on_terminal(command, cwd, env)
  env = env or {}
  env.TERM = "xterm"
  return process.spawn(
    "script",
    { "-qec", command, "/dev/null", cwd = cwd, env = env, keep_stdin = true }
  )
end

-- The environment of a process that has spec/support/NAME.c in it.
function process.preloading(name, env)
  env.LD_PRELOAD, env.ASAN_OPTIONS =
    ("%s/%s.so"):format(process.BUILD, name), "verify_asan_link_order=0"
  return env
end

function process.run(program, words) return process.spawn(program, words):wait() end

-- A temporary folder, where commands run.
local Folder = {}
Folder.__index = Folder

function process.folder(files)
  local self = setmetatable(
    { path = uv.fs_realpath(uv.fs_mkdtemp(uv.os_tmpdir() .. "/skald-XXXXXX")) },
    Folder
  )
  process.defer(function() os.execute(("rm -rf '%s'"):format(self.path)) end)
  for name, content in pairs(files or {}) do
    self:write(name, content)
  end
  return self
end

function Folder:write(name, content)
  for slash in name:gmatch "()/" do
    uv.fs_mkdir(self.path .. "/" .. name:sub(1, slash), tonumber("755", 8))
  end
  local file <close> = assert(io.open(self.path .. "/" .. name, "wb"))
  file:write(content)
end

function Folder:read(name)
  local file <close> = io.open(self.path .. "/" .. name, "rb")
  return file and file:read "a"
end

function Folder:remove(name) assert(os.remove(self.path .. "/" .. name)) end

function Folder:list()
  return (process.run("ls", { "-A", self.path }).out:gsub("\n$", ""):gsub("\n", " "))
end

-- `under` is a command to run it under, such as { "prlimit", "--nofile=200" }.
function Folder:spawn(words)
  words.cwd, words.env = self.path, words.env or {}
  words.env.SKALD_DB = words.env.SKALD_DB or self.database
  local line = { table.unpack(words.under or {}) }
  table.move({ process.SKALD, table.unpack(words) }, 1, #words + 1, #line + 1, line)
  line.cwd, line.env, line.stdin, line.keep_stdin =
    words.cwd, words.env, words.stdin, words.keep_stdin
  return process.spawn(table.remove(line, 1), line)
end

function Folder:skald(words) return self:spawn(words):wait() end

-- Runs a command with --json.
function Folder:json(words)
  words[#words + 1] = "--json"
  local child = self:skald(words)
  return json.decode(child.out) or error(child.err, 2), child.status
end

-- Starts `serve` or `participants` on a free port, and sets `port` and `url`.
function Folder:listen(words)
  if not table.concat(words, " "):find "%-%-listen" then
    words[#words + 1] = "--listen=127.0.0.1:0"
  end
  local child = self:spawn(words)
  child.port = tonumber(child:await_output "listening on http://%S+:(%d+)\n")
  child.url = "http://127.0.0.1:" .. child.port
  return child
end

function Folder:sql(database, query)
  local child =
    process.run("sqlite3", { "-cmd", ".timeout 30000", database, query, cwd = self.path })
  assert(child.status == 0, child.err)
  return (child.out:gsub("\n$", ""))
end

return process
