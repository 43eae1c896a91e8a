openapi: 3.1.0
info:
  title: Shop
  version: "1"
security:
  - token: []
paths:
  /stock/{item}:
    get:
      operationId: getStock
      summary: How many of an item are on the shelf.
      parameters:
        - { name: item, in: path, required: true, schema: { type: string } }
      responses:
        "200": { description: The count. }
  /orders:
    post:
      operationId: placeOrder
      summary: Order an item.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Order" }
      responses:
        "201": { description: The order was placed. }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  schemas:
    Order:
      type: object
      required: [item, count]
      properties:
        item: { type: string }
        count: { type: integer, minimum: 1 }
        email: { type: string, description: Where to send the receipt. }
