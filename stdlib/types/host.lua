---@meta skald.host
-- Engines and participants in this process (interp/cli/host_module.c).

---@class Limits
---@field body integer bytes
---@field depth integer
---@field cpu integer milliseconds
---@field memory integer bytes
---@field active_runs integer
---@field active_bytes integer
---@field steps integer
---@field child_depth integer

---@class Request
---@field method string
---@field target string
---@field body string?
---@field key string? the Idempotency-Key header
---@field head string? header lines, for a hook
---@field node integer? of a shared database: the one that is to answer

---@class Host
---@field open_doors fun(host: Host)
---@field reconfigure fun(host: Host, settings: table)
---@field start fun(host: Host)
---@field request fun(host: Host, request: Request): integer, string
---@field close fun(host: Host): string? drains; returns why the store failed, if it has

---@class Participants
---@field add fun(all: Participants, bundle: string, database: string): any, string?
---@field start fun(all: Participants, socket: integer, token: string?)
---@field close fun(all: Participants)

local host = {}

---@param settings table as HostSettings in interp/host/host.h
---@return Host?
---@return string? problem
---@return boolean? busy another process owns the database
function host.open(settings) end

---@param database string
---@param path string
---@return any made
---@return string? problem
function host.back_up(database, path) end

---@param from string a file
---@param to string a URL
---@param report fun(done: integer, total: integer)
---@return integer? runs
---@return string? problem
function host.copy(from, to, report) end

---@param limits Limits
---@return Participants
function host.participants(limits) end

return host
