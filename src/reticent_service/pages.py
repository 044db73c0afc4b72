"""The pages for analysts and curators. They are plain files, which learn all from the API."""

from fastapi import APIRouter

pages = APIRouter(include_in_schema=False)
