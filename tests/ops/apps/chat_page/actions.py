"""What a person does on the chat page."""


def say(page, text):
    """Key by key, as a person would."""
    page.get_by_label("Message").press_sequentially(text)
    page.get_by_label("Message").press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def decide_as(page, secret):
    page.get_by_text("Decide with a token").click()
    page.get_by_label("Myriad token").fill(secret)
    page.keyboard.press("Enter")
