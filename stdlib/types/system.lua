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
---@field make_directory fun(path: string, is_shared: boolean?): true?, string? else for its owner alone
---@field embedded fun(folder: string): table<string, string> the files built in, by their paths under it
---@field temporary_directory fun(): string?, string? a new one, for its owner alone
---@field user fun(): string? who runs this process
---@field listen fun(host: string, port: string): Listener?, string?
---@field signature fun(path: string): string? changes whenever the file does
---@field catch_signals fun(hangup: boolean?) SIGINT and SIGTERM, of which a second ends the process
---@field forget_interrupt fun() after a SIGINT that is not to stop the program
---@field take_hangup fun(): boolean whether a SIGHUP has come since the last call; it ends a wait too
---@field await_signal fun(milliseconds: integer): integer? the one that has come, if any
local system = {}

return system
