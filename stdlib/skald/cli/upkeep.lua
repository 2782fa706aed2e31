-- skald backup, copy, prune and nodes: the commands that look after the database.

local databases = require "skald.cli.databases"
local exit = require "skald.toolkit.exit"
local host = require "skald.host"
local json = require "skald.json"
local session = require "skald.cli.session"
local style = require "skald.toolkit.style"
local system = require "skald.system"
local text = require "skald.text"
local url = require "skald.url"

local command = {}

---It reads the file by itself, so a server goes on undisturbed, and none is needed.
---@param flags Flags
---@param path string
function command.backup(flags, path)
  local database = flags.session
      and (flags.session.database or flags.session.own and flags.session.own.database)
    or not flags.session and databases.resolve(flags.db)
    or exit.usage "a backup is made on the server's own machine"
  if databases.is_shared(database) then
    exit.usage "PostgreSQL is backed up with its own tools, such as pg_dump"
  end
  if not system.file_kind(database) then
    exit.usage("there is no database at %s; name one with --db", database)
  end
  for _, taken in ipairs { path, path .. "-wal" } do
    if system.file_kind(taken) then
      exit.usage("%s exists, and a backup replaces nothing", taken)
    end
  end
  local folder = path:match "^.*/" or "."
  if system.file_kind(folder) ~= "directory" then exit.usage("there is no folder %s", folder) end
  local name = path:match "[^/]*$"
  if
    name == "-" or (system.real_path(folder) .. "/" .. name):find(database .. "-", 1, true) == 1
  then
    exit.usage("%s is no name for a backup; the likes of skald.db-wal are the database's own", path)
  end
  local began = text.now()
  local made, problem = host.back_up(database, path:find "^/" and path or "./" .. path)
  if not made then exit.with(exit.TROUBLE, "no backup was made of %s: %s", database, problem) end
  if flags.json then return style.print_json(json.encode { backup = text.mend(path) }) end
  print(style.plain(("backed up to %s in %s"):format(path, style.duration(text.now() - began))))
end

---@param flags Flags
function command.copy(flags)
  if not (flags.to and databases.is_shared(flags.to)) or databases.is_shared(flags.from or "") then
    exit.usage "usage: skald copy --from skald.db --to postgres://HOST/DATABASE"
  end
  local from, to = databases.resolve(flags.from or "skald.db"), databases.name(flags.to)
  if not system.file_kind(from) then exit.usage("there is no database at %s", from) end
  local began = text.now()
  local runs, problem = host.copy(from, flags.to, function(done, total)
    if not flags.json then
      style.draw_line(("%s %d of %d runs"):format(style.bar(done / total), done, total))
    end
  end)
  style.clear_line()
  if not runs then exit.usage("cannot copy %s to %s: %s", from, to, problem) end
  if flags.json then return style.print_json(json.encode { runs = runs }) end
  print(
    style.plain(
      ("copied %s to %s in %s"):format(
        style.count(runs, "run"),
        to,
        style.duration(text.now() - began)
      )
    )
  )
  print "Serve that from now on, and never the file again: each would go on with the same runs."
end

---@param flags Flags
---@return integer
---@return table[]
function command.nodes(flags)
  local client <close> = session.open(flags)
  local servers, rows = client:servers(), { style.heading("ID", "NAME", "ROLE", "LEASE ENDS") }
  for i, node in ipairs(servers) do
    rows[i + 1] = { node.id, node.name, node.role, node.lease_ends_at }
  end
  if flags.json then
    style.print_json(json.encode { nodes = servers })
  elseif servers[1] then
    style.print_table(rows)
  else
    print "no server shares this database"
  end
  return 0, servers
end

---@param client Session
---@param older_than string?
---@param on_batch fun(removed: integer)
---@return integer? signal
local function sweep(client, older_than, on_batch)
  local query = { older_than = older_than }
  repeat
    local batch =
      client:request { method = "POST", target = "/v1/prune?" .. url.build_query(query) }
    on_batch(batch.removed)
    query.after = batch.next
    local signal = system.await_signal(0)
    if signal then return signal end
  until batch.next == json.null
end

---@param flags Flags
---@return integer
---@return integer removed
function command.prune(flags)
  local older_than = flags["older-than"]
  if older_than and not (older_than:find "%a$" and text.duration(older_than)) then
    exit.usage("--older-than takes a duration with its unit, such as 90d, not '%s'", older_than)
  end
  local client <close> = session.open(flags)
  if not (older_than or client:has_server()) then
    exit.usage "say what to remove, as in --older-than 90d"
  end
  if not flags.session then system.catch_signals() end
  local removed = 0
  local function count(more)
    removed = removed + more
    if not flags.json then style.draw_line(style.count(removed, "run") .. " removed") end
  end
  local signal = sweep(client, older_than, count)
  style.clear_line()
  print(
    flags.json and json.encode { removed = removed } or style.count(removed, "run") .. " removed"
  )
  return signal and 128 + signal or 0, removed
end

return command
