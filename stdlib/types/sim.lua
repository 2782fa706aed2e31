---@meta skald.sim
-- The real engine on virtual time (interp/sim). Its owner plays the network and the disk.

---@class SimCall
---@field service string
---@field method string
---@field target string
---@field head string header lines
---@field body string?
---@field timeout integer
---@field fault string?
---@field step string? as a fault's rule names it. This and the rest are absent for mail
---@field phase string?
---@field identity string? the same for each send of one call under one key
---@field attempt integer?
---@field number integer? in its attempt
---@field writes boolean?
---@field own_key string? the script's
---@field plain_target string? as it was before the service's `prepare`, if that has changed it
---@field plain_body string? likewise

---@class SimReply
---@field sends integer
---@field status integer?
---@field body string?
---@field delay integer
---@field retry_after integer?

---@class SimEvent a few of a journal event's fields
---@field type string
---@field id string of its run
---@field step string?
---@field phase string?
---@field note string?
---@field run string?
---@field output string?
---@field kind string?
---@field code string?
---@field message string?
---@field path string? a rig's own: the step within its run, where `step` has its parents' too

---@class SimSettings also those of ApiSettings in interp/api/api.h
---@field seed integer
---@field database string? a postgres:// URL; by default, SQLite in memory
---@field observe fun(call: SimCall): string? sees each call as it leaves, and may name a fault for it
---@field answer fun(call: SimCall): SimReply for each that arrives
---@field commit fun(events: SimEvent[]): "succeeds"|"fails"|"unconfirmed"

---@class Sim
---@field boot fun(sim: Sim, keeps_sagas: boolean?) a crash, if it is up, and a start
---@field residue fun(sim: Sim): string? words for a variable of a saga's that runs have changed
---@field reset fun(sim: Sim, seed: integer) forgets every run and turns the clock back; it is then down
---@field deploy fun(sim: Sim, bundle: string)
---@field request fun(sim: Sim, request: Request) which gets `status` and `reply`, now or in a later step
---@field step fun(sim: Sim, limit: integer?): boolean fires the next timer, or goes on to the limit
---@field now fun(sim: Sim): integer, integer steady, and on the wall
---@field jump fun(sim: Sim, milliseconds: integer) moves the wall clock alone
---@field close fun(sim: Sim)

---@class skald.sim
---@field open fun(settings: SimSettings): Sim
local sim = {}

return sim
