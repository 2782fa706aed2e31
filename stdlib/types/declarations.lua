---@meta _
-- The options of a saga and its nodes, for the language server. stdlib/saga/nodes.lua checks them, and
-- docs/sagas.md and docs/flows.md explain them.

---@alias saga.Duration string|number such as "30s", or seconds
---@alias saga.Kind "timeout"|"error"|"unavailable"|"conflict"|"rejected"|"bug"
---@alias saga.Function fun(ctx: saga.Context): any

---@class saga.NodeOptions
---@field when? fun(ctx: saga.Context): any the node is run only if this is true
---@field optional? boolean|saga.Kind[] if it fails, it alone is rolled back

---@class saga.GroupOptions: saga.NodeOptions
---@field [integer] saga.Node

---@class saga.Policy
---@field timeout? saga.Duration of one attempt
---@field callback_timeout? saga.Duration after a 202, or while it is pending
---@field retries? integer|table<saga.Kind, integer>
---@field backoff? saga.Duration|saga.Duration[]

---@class saga.WayBack: saga.Policy
---@field redrive? saga.Duration|false of a dead letter
---@field degrade? boolean|saga.Kind[] the earlier compensators go on past a dead letter

---@class saga.Defaults: saga.Policy
---@field compensation? saga.WayBack

---@class saga.StepOptions: saga.NodeOptions, saga.Defaults
---@field action saga.Function
---@field compensate? fun(ctx: saga.Context, result: any): any with no result if the outcome is unknown
---@field confirm? fun(ctx: saga.Context, result: any): any once every action has succeeded
---@field probe? saga.Function finds the result of an action whose outcome is unknown
---@field pivot? boolean after it the run only goes forward
---@field detach? boolean the run does not wait for it

---@class saga.EachOptions: saga.GroupOptions
---@field over fun(ctx: saga.Context): any[]
---@field concurrency? integer

---@class saga.ChoiceOptions: saga.GroupOptions
---@field on fun(ctx: saga.Context): string? the name of the child to run

---@class saga.MachineOptions: saga.GroupOptions
---@field next? fun(ctx: saga.Context, ...: any): any, any
---@field steer? fun(ctx: saga.Context, news: saga.News, flow: saga.Flow)
---@field remembers? string[]
---@field outline? table[]

---@class saga.ChildOptions: saga.NodeOptions
---@field saga string
---@field input? saga.Function
---@field compensation? { degrade: boolean|saga.Kind[] }

---@class saga.SleepOptions: saga.NodeOptions
---@field duration saga.Duration|saga.Function

---@class saga.WaitOptions: saga.NodeOptions
---@field signals? string[] by default, the wait's own name
---@field timeout? saga.Duration|saga.Function
---@field input? table|string the shape of a signal's payload

---@class saga.SagaOptions
---@field [integer] saga.Node
---@field input? table|string its shape, as in { amount = "integer" }
---@field output? saga.Function
---@field deadline? saga.Duration
---@field defaults? saga.Defaults
---@field lock? saga.Function runs with the same value go one at a time
---@field listeners? table<string, fun(ctx: saga.Context, event: table)>
---@field examples? table[] for `skald verify`
---@field canned? table
---@field invariant? function
---@field compare? table
---@field warnings? table[]
