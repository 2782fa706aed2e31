---@meta skald.system
-- The operating system, for the command line (bindings/system.c). A failure is nil and a message.

---@class Listener
---@field socket integer
---@field url string
---@field loopback boolean

---@class skald.system
---@field version string
---@field terminal_width fun(descriptor: integer): integer? nil if it is no terminal
---@field real_path fun(path: string): string?, string?
---@field file_kind fun(path: string): ("file"|"directory")?, string?
---@field list fun(folder: string): string[]?, string? sorted
---@field make_directory fun(path: string): true?, string?
---@field user fun(): string? who runs this process
---@field listen fun(host: string, port: string): Listener?, string?
---@field catch_signals fun() SIGINT and SIGTERM; a second one ends the process
---@field await_signal fun(milliseconds: integer): integer? the one that has come, if any
local system = {}

return system
