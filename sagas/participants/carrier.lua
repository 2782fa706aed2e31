-- A parcel service. It goes to three countries, and picks up 30 kg at most.

local saga = require "saga"

local COUNTRIES = { CN = true, DE = true, PT = true }

return saga.participant "carrier" {
  schema = [[ create table parcel (id text primary key, country text not null, picked_up integer not null); ]],
  state = function(db) return db:rows "select country, picked_up from parcel order by rowid" end,
  undoes = { ["POST /labels/void"] = "POST /labels", ["POST /pickups/cancel"] = "POST /pickups" },

  ["POST /labels"] = function(request, db)
    local parcel = request.body
    if not COUNTRIES[parcel.country] then
      saga.reject("no_route", "nothing goes to " .. parcel.country)
    end
    return db:row(
      "insert into parcel values (?, ?, false) returning country || '-' || rowid as tracking",
      parcel.id,
      parcel.country
    )
  end,
  ["POST /labels/void"] = function(request, db)
    db:run("delete from parcel where id = ?", request.body.id)
  end,

  ["POST /pickups"] = function(request, db)
    if request.body.grams > 30000 then saga.reject("too_heavy", "the limit is 30 kg") end
    db:run("update parcel set picked_up = true where id = ?", request.body.id)
  end,
  ["POST /pickups/cancel"] = function(request, db)
    db:run("update parcel set picked_up = false where id = ?", request.body.id)
  end,
}
