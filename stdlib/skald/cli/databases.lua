-- What --db names: a SQLite file, or a PostgreSQL database that several nodes may share.

local exit = require "skald.toolkit.exit"
local system = require "skald.system"

local databases = {}

---@param where string
---@return boolean
function databases.is_shared(where)
  return where:find "^postgres://" ~= nil or where:find "^postgresql://" ~= nil
end

---For messages: without its password.
---@param where string
---@return string
function databases.name(where)
  return (where:gsub("password=[^&]*", "password=***"):gsub("^(%a+://[^:/@]*:).*@", "%1***@"))
end

---One in PostgreSQL is taken to exist; opening it tells if it does not.
---@param where string
---@return boolean
function databases.may_exist(where)
  return databases.is_shared(where) or system.file_kind(where) ~= nil
end

---A file's real path, so that every name for it finds the same lock and socket.
---@param given string?
---@return string
function databases.resolve(given)
  given = given or os.getenv "SKALD_DB" or ""
  if given == "" then given = "skald.db" end
  if databases.is_shared(given) then return given end
  if given:find "^[%w+]+:/" or given:find "^postgres%a*:" or given:find "^%a+=" then
    exit.usage "--db takes the path of a SQLite file, or a URL such as postgres://USER@HOST/DATABASE"
  end
  if system.file_kind(given) == "directory" then
    exit.usage("--db %s is a folder, not a file", given)
  end
  local folder, file = given:match "^(.*/)([^/]*)$"
  local real_folder, problem = system.real_path(folder or ".")
  if not real_folder then
    exit.usage("cannot use the database %s: %s: %s", given, folder, problem)
  end
  return system.real_path(given) or real_folder:gsub("/$", "") .. "/" .. (file or given)
end

---@param where string
---@return string
function databases.participants_folder(where)
  return (databases.is_shared(where) and "skald.db" or where) .. "-participants"
end

return databases
