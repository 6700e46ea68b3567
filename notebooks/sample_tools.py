"""Made-up tools for the notebooks. Each only reports that it was called."""

from langchain_core.tools import BaseTool, StructuredTool

OFFICE = {
    "send_email": ("Send an email to a recipient.", "to subject body"),
    "create_event": ("Put an appointment in the calendar.", "title start end"),
    "convert_currency": ("Convert an amount between two currencies.", "amount source target"),
    "translate_text": ("Translate a text into another language.", "text language"),
    "book_flight": ("Reserve a seat on a flight.", "origin destination date"),
    "book_hotel": ("Reserve a hotel room.", "city arrival nights"),
    "stock_price": ("Look up the price of a share.", "ticker"),
    "play_music": ("Play a song or an album.", "title artist"),
    "find_recipe": ("Find a recipe for a dish.", "dish diet"),
    "track_parcel": ("Say where a shipment is.", "carrier number"),
    "resize_image": ("Change the size of a picture.", "file width height"),
    "run_sql": ("Run a query against the database.", "statement"),
    "read_file": ("Read the contents of a file.", "path"),
    "write_file": ("Write text to a file.", "path text"),
    "create_invoice": ("Bill a customer.", "customer amount due"),
    "open_ticket": ("Report a problem to the help desk.", "summary priority"),
    "post_message": ("Post a message in a chat channel.", "channel text"),
    "order_taxi": ("Order a ride to an address.", "pickup destination"),
    "latest_news": ("Fetch today's headlines.", "topic"),
    "define_word": ("Look up a word in the dictionary.", "word"),
    "lights_on": ("Turn the lights on.", "room"),
    "lights_off": ("Turn the lights off.", "room"),
    "count_calories": ("Count the calories of a meal.", "meal"),
    "shorten_url": ("Make a short link.", "url"),
    "scan_barcode": ("Identify a product by its barcode.", "code"),
}


def sample_tool(name: str, description: str, parameters: str) -> BaseTool:
    properties = {
        each: {"type": "string", "description": f"The {each} to use."}
        for each in parameters.split()
    }
    return StructuredTool(
        name=name,
        description=description,
        args_schema={"type": "object", "properties": properties, "required": list(properties)},
        func=lambda **arguments: f"{name} was called with {arguments}",
    )


office_tools = [sample_tool(name, *details) for name, details in OFFICE.items()]
