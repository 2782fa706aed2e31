-- Flights, beds and cars. Lisbon has one hotel room and one car, and Atlantis has no flights.

local saga = require "saga"

return saga.participant "travel" {
  schema = [[
    create table offer (city text, kind text, free integer not null, primary key (city, kind));
    insert into offer values
      ('Lisbon', 'flight', 100), ('Lisbon', 'hotel', 1), ('Lisbon', 'hostel', 2), ('Lisbon', 'car', 1),
      ('Atlantis', 'hotel', 5), ('Atlantis', 'car', 5);
  ]],
  state = function(db) return db:rows "select * from offer order by city, kind" end,
  undoes = { ["POST /cancellations"] = "POST /bookings" },

  ["POST /bookings"] = function(request, db)
    local wanted = request.body
    local booked = db:run(
      "update offer set free = free - 1 where city = ? and kind = ? and free > 0",
      wanted.city,
      wanted.kind
    )
    if booked == 0 then
      saga.reject("sold_out", ("there is no %s in %s"):format(wanted.kind, wanted.city))
    end
    return { id = wanted.id, kind = wanted.kind }
  end,

  ["POST /cancellations"] = function(request, db)
    db:run(
      "update offer set free = free + 1 where city = ? and kind = ?",
      request.body.city,
      request.body.kind
    )
  end,
}
